// The plans that `whyoom fit` considered, by their memory and their time.

class Plans {
  constructor(root, data) {
    Object.assign(this, { root, data });
  }

  async draw() {
    await UNPACKED;
    const { points, capacity } = this.data;
    const top = Math.max(capacity, ...points.map(point => point.bytes)) * 1.12, unit = unitOf(top / 2);
    const kinds = [
      ["estimated", point => point.status === "estimated" && !point.changed, "circle-open", "ink", 8],
      ["estimated, other results", point => point.status === "estimated" && point.changed, "diamond-open", "muted", 8],
      ["tried, does not fit", point => point.status === "does_not_fit", "x", "bad", 11],
      ["tried, fits", point => point.status === "fits", "star", "accent", 14],
    ];
    const traces = kinds.map(([name, has, symbol, color, size]) => {
      const own = points.filter(has);
      return {
        name, x: own.map(point => point.more), y: own.map(point => point.bytes / unit.size), mode: "markers",
        text: own.map(point => point.words.map(plain).join("<br>")), hoverinfo: "text", marker: { color: colour(color), symbol, size },
      };
    });
    const marks = capacityMarks(capacity / unit.size, capacity);
    return Plotly.react(this.root, traces, layout({
      xaxis: axis({ title: { text: "more time for each step, by estimate", standoff: 6 }, ticksuffix: "%", fixedrange: true }),
      yaxis: axis({ range: [0, top / unit.size], ticksuffix: ` ${unit.name}`, fixedrange: true }),
      showlegend: true,
      legend: { orientation: "h", y: 1, yanchor: "bottom" },
      shapes: [marks.shape],
      annotations: [marks.label],
    }), CONFIG);
  }
}
