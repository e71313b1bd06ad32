const charts = [
  ...[...document.querySelectorAll(".timeline")].map((root, index) => new Timeline(root, DATA.timelines[index])),
  ...[...document.querySelectorAll(".heat-map")].map((root, index) => new HeatMap(root, DATA.maps[index])),
  ...[...document.querySelectorAll(".curves")].map((root, index) => new Curves(root, DATA.curves[index])),
  ...[...document.querySelectorAll(".plans")].map(root => new Plans(root, DATA.plans)),
];
const drawAll = () => Promise.all(charts.map(chart => chart.draw()));
DARK.addEventListener("change", drawAll);
window.drawn = drawAll();
