// One pool over time, and the ledger of the chosen moment.

const PIXELS_A_POINT = 3;
const MOST_PASSES_DRAWN = 60; // more boundaries than this would be a smear
const MOST_PHASES_DRAWN = 200;
const CAPACITY_IN_SIGHT = 2; // times the peak; a capacity further off would flatten the chart
const LEAST_SHARE = 0.005; // an owner that never has more cannot be seen, and keeps no empty row
const MOST_LOADING = 1 / 3; // of the first view; with more, that view begins where the loading ends
const MOST_TAP_PIXELS = 6; // that a pointer may move and still have clicked
const KEYS = { ArrowLeft: "earlier", ArrowRight: "later", PageUp: "stepBefore", PageDown: "stepAfter", "+": "in", "=": "in", "-": "out", Home: "whole", Enter: "step" };
const PHASES = { load: "loading", train: "training", evaluate: "evaluation" };
const CLOCKS = { events: "events in the trace", trial: "into the trial, on a virtual card", seconds: "since the launch" };

class Timeline {
  constructor(root, data) {
    Object.assign(this, { root, data, chart: root.querySelector(".chart") });
    this.last = data.times.length - 1;
    this.failure = data.kinds.indexOf("failure");
    this.peak = data.kinds.includes("peak") ? data.kinds.indexOf("peak") : this.failure;
    this.chosen = [this.failure, data.kinds.indexOf("fullest"), this.peak].find(index => index >= 0) ?? this.last;
    const margin = (data.times[this.last] - data.times[0]) / 100 || 1;
    this.whole = [data.times[0] - margin, data.times[this.last] + margin];
    this.first = this.range = this.firstView();
    const highest = Math.max(data.highest || 0, ...data.totals);
    this.showsCapacity = data.capacity && data.capacity <= highest * CAPACITY_IN_SIGHT;
    this.top = Math.max(highest, this.showsCapacity ? data.capacity : 0) * 1.12;
    this.unit = unitOf(this.top / 2);
    this.chart.unit = this.unit.size;
    for (const button of root.querySelectorAll("button")) button.onclick = () => this.act(button.dataset.action);
    this.button("failure").hidden = this.failure < 0;
    this.button("peak").hidden = this.peak === this.failure;
    this.button("step").hidden = !data.passes.length;
    this.steps = data.passes.filter(each => each[3] === "train");
    root.querySelector(".go").hidden = !this.steps.length;
    root.querySelector(".go input").onchange = ({ target }) => target.value && this.goToStep(target.valueAsNumber - 1);
    this.listenToKeysAndTaps();
    root.querySelector(".key").textContent = [
      "Straight lines join the measurements, which are marked below: a dot for a total, and a diamond for its owners too.",
      this.first === this.whole ? "" : "The first view leaves out most of the loading.",
      data.collections.length ? "Triangles are garbage collections." : "",
      data.refusals.length ? "Crosses are refusals that the job outlived." : "",
      data.capacity && !this.showsCapacity ? `The capacity, ${size(data.capacity)}, is far above.` : "",
    ].join(" ");
    root.ontoggle = () => this.draw();
  }

  button(action) {
    return this.root.querySelector(`[data-action=${action}]`);
  }

  firstView() {
    const { passes, times } = this.data, [start, end] = this.whole, began = passes[0]?.[0];
    const isInSight = index => index < 0 || times[index] >= began;
    if (!(began - start > (end - start) * MOST_LOADING && began < times[this.last])) return this.whole;
    if (![this.chosen, this.peak].every(isInSight)) return this.whole;
    const width = times[this.last] - began;
    return [began - width / 10, times[this.last] + width / 100];
  }

  get isZoomed() {
    return this.range !== this.whole && this.range !== this.first;
  }

  act(action) {
    const [start, end] = this.range, width = end - start;
    if (action === "stepBefore" || action === "stepAfter") return this.turnStep(action === "stepAfter");
    const moments = { earlier: this.chosen - 1, later: this.chosen + 1, peak: this.peak, failure: this.failure };
    if (action in moments) this.chosen = Math.min(Math.max(moments[action], 0), this.last);
    const time = this.data.times[this.chosen], isInSight = time >= start && time <= end;
    const centre = isInSight || action in moments ? time : (start + end) / 2;
    const around = span => [Math.max(centre - span / 2, this.whole[0]), Math.min(centre + span / 2, this.whole[1])];
    if (action === "whole") this.range = this.whole;
    else if (action === "in" || action === "out") this.range = around(action === "in" ? width / 3 : width * 3);
    else if (action === "step" && this.data.passes.length) this.range = this.stepAround(centre);
    else if (!isInSight) this.range = around(width);
    return this.draw();
  }

  turnStep(isForward) {
    const time = this.data.times[this.chosen];
    const now = this.steps.findLast(([start]) => start <= time)?.[2] ?? -1;
    const next = isForward ? this.steps.find(each => each[2] > now) : this.steps.findLast(each => each[2] < now);
    return next && this.goToStep(next[2]);
  }

  // Or to the nearest one that the recording kept. `step` counts from 0.
  goToStep(step) {
    const [start, end] = this.steps.reduce((best, each) => (Math.abs(each[2] - step) < Math.abs(best[2] - step) ? each : best));
    this.chosen = this.nearest((start + end) / 2);
    this.range = this.stepAround((start + end) / 2);
    return this.draw();
  }

  // The nearest step that the recording kept, with all its passes; in evaluation, one batch.
  stepAround(time) {
    const distance = ([start, end]) => Math.max(start - time, time - end, 0);
    const nearest = this.data.passes.reduce((best, each) => (distance(each) < distance(best) ? each : best));
    const isOwn = each => each === nearest || (each[2] === nearest[2] && each[3] === "train" && nearest[3] === "train");
    const own = this.data.passes.filter(isOwn), [start, end] = [own[0][0], own.at(-1)[1]];
    const margin = (end - start) / 10 || 1e-4;
    const chosen = this.data.times[this.chosen];
    if (chosen < start || chosen > end) this.chosen = this.nearest((start + end) / 2);
    return [start - margin, end + margin];
  }

  nearest(time) {
    const { times } = this.data;
    return times.reduce((best, each, index) => (Math.abs(each - time) < Math.abs(times[best] - time) ? index : best), 0);
  }

  // Of the points that share a few pixels, the highest stands for all. So no peak is lost at any zoom.
  visible() {
    const { times, totals, kinds, owners } = this.data, [start, end] = this.range;
    const width = ((end - start) * PIXELS_A_POINT) / this.chart.clientWidth;
    const inUse = index => totals[index] - (owners.cached?.[index] ?? 0);
    const isHigher = (one, other) => (totals[one] - totals[other] || inUse(one) - inUse(other)) > 0;
    const highest = new Map();
    times.forEach((time, index) => {
      const isOutside = times[index + 1] < start || times[index - 1] > end;
      if (isOutside || (kinds[index] === "floor" && times[index + 1] - time < width)) return;
      const slot = Math.floor(time / width);
      if (!highest.has(slot) || isHigher(index, highest.get(slot))) highest.set(slot, index);
    });
    const marked = [this.peak, this.failure, this.chosen].filter(index => times[index] >= start && times[index] <= end);
    return [...new Set([...highest.values(), ...marked])].sort((one, other) => one - other);
  }

  clock() {
    if (this.data.clock === "events") return { title: CLOCKS.events, scale: 1 };
    const width = this.range[1] - this.range[0];
    const [name, scale] = width > 3 * 3600 ? ["hours", 3600] : width > 600 ? ["minutes", 60] : ["seconds", 1];
    return { title: `${name} ${CLOCKS[this.data.clock]}`, scale };
  }

  stack(shown, x) {
    const { owners, totals } = this.data, unit = this.unit.size;
    let below = shown.map(() => 0);
    return Object.entries(owners).map(([name, sizes], position) => {
      const [fillcolor, shape] = DATA.owners[name], fgcolor = name === "unexplained" ? colour("hatch") : "#ffffff66";
      below = shown.map((index, at) => Math.min(totals[index], below[at] + Math.max(0, sizes[index])));
      return {
        name, x, y: below.map(bytes => bytes / unit), mode: "lines", line: { width: 0 }, hoverinfo: "skip", fillcolor,
        fill: position ? "tonexty" : "tozeroy",
        fillpattern: { shape, fgcolor, bgcolor: fillcolor, size: 6, solidity: 0.15, fgopacity: 0.6 },
      };
    });
  }

  traces(shown, passes, scale) {
    const { times, totals, seen, whens } = this.data, unit = this.unit.size, ink = colour("ink");
    const x = shown.map(index => times[index] / scale), isExact = index => seen[index] === times[index];
    const marks = (name, at, y, marker) => ({
      name, x: at, y: at.map(() => y), yaxis: "y2", mode: "markers", hoverinfo: "skip", marker: { color: ink, ...marker },
    });
    const live = this.data.showsLive && passes.length <= MOST_PASSES_DRAWN ? passes.filter(each => each[5]) : [];
    return [
      ...this.stack(shown, x),
      {
        name: "allocated", mode: "lines", hoverinfo: "skip", line: { color: ink, width: 1, dash: "dot" },
        x: live.flatMap(([start, end]) => [start / scale, start / scale, end / scale, null]),
        y: live.flatMap(([, , , , floor, top]) => [floor / unit, top / unit, top / unit, null]),
        visible: live.length > 0 && this.isZoomed,
      },
      {
        name: "total", x, y: shown.map(index => totals[index] / unit), customdata: shown, mode: "lines",
        line: { color: ink, width: 1.2 }, hovertemplate: "%{text}<extra></extra>",
        text: shown.map(index => `${size(totals[index])} ${plain(whens[index])}`),
      },
      marks("measured", x, 0.5, {
        size: shown.map(index => (isExact(index) ? 6 : 3)), color: colour("muted"), line: { width: 0 }, opacity: 1,
        symbol: shown.map(index => (isExact(index) ? "diamond" : "circle")),
      }),
      marks("collections", this.data.collections.map(time => time / scale), 0.5, { symbol: "triangle-up", size: 9 }),
      marks("refusals", this.data.refusals.map(time => time / scale), 0.5, { symbol: "x", size: 9, color: colour("bad") }),
    ];
  }

  decorations(passes, scale) {
    const { times, totals, phases, capacity } = this.data, [start, end] = this.range, unit = this.unit.size;
    const shapes = [], annotations = [], pixels = seconds => (seconds / (end - start)) * this.chart.clientWidth;
    const upright = (time, line, layer) => ({ type: "line", yref: "paper", x0: time / scale, x1: time / scale, y0: 0.06, y1: 1, line, layer });
    const label = (from, to, y, text) => {
      [from, to] = [Math.max(from, start), Math.min(to, end)];
      if (pixels(to - from) < text.length * 7.5) return;
      annotations.push({ x: (from + to) / 2 / scale, y, yref: "paper", yanchor: y < 1 ? "top" : "bottom", text, showarrow: false });
    };
    const inSight = phases.filter(([from, to]) => to > start && from < end);
    const every = Math.ceil(inSight.length / MOST_PHASES_DRAWN) | 1; // odd, since two phases take turns
    for (const [from, to, phase] of inSight.filter((_, index) => index % every === 0)) {
      const band = { type: "rect", yref: "paper", x0: from / scale, x1: to / scale, layer: "below", line: { width: 0 } };
      const opacity = { load: 0.15, train: 0.5, evaluate: 1 }[phase];
      shapes.push({ ...band, y0: 0.985, y1: 1, fillcolor: colour("muted"), opacity });
      label(from, to, 1, PHASES[phase]);
    }
    const turns = inSight.filter(([, , phase]) => phase !== "load");
    if (turns.length > 1 && annotations.every(({ text }) => text === PHASES.load)) {
      label(turns[0][0], turns.at(-1)[1], 1, "training and evaluation in turn");
    }
    for (const [from, to, step, phase] of passes.length <= MOST_PASSES_DRAWN && this.isZoomed ? passes : []) {
      shapes.push(upright(from, { color: colour("muted"), width: 0.5 }));
      label(from, to, 0.985, phase === "train" ? `step ${(step + 1).toLocaleString("en")}` : "batch");
    }
    if (this.showsCapacity) {
      const { shape, label } = capacityMarks(capacity / unit, capacity);
      shapes.push(shape);
      annotations.push(label);
    }
    shapes.push(upright(times[this.chosen], { color: colour("accent"), width: 1.5, dash: "4px,3px" }));
    const isApart = this.failure < 0 || Math.abs(pixels(times[this.peak] - times[this.failure])) > 130;
    for (const [index, text, hue] of [[isApart ? this.peak : -1, `peak ${size(totals[this.peak])}`, "ink"], [this.failure, "out of memory", "bad"]]) {
      if (!(times[index] >= start && times[index] <= end)) continue;
      const isLate = times[index] > (start + end) / 2;
      annotations.push({
        x: times[index] / scale, y: totals[index] / unit, text: `<b>${text}</b>`, font: { color: colour(hue) },
        xanchor: isLate ? "right" : "left", ax: isLate ? -14 : 14, ay: -13, arrowcolor: colour(hue), arrowwidth: 1.5, arrowhead: 6,
      });
    }
    return { shapes, annotations };
  }

  async draw() {
    await UNPACKED;
    if (!this.root.open) return;
    const { title, scale } = this.clock(), [start, end] = this.range, isNew = !this.chart.on;
    const passes = this.data.passes.filter(([from, to]) => to > start && from < end);
    this.scale = scale;
    this.showLedger();
    const traces = this.traces(this.visible(), passes, scale);
    await Plotly.react(this.chart, traces, layout({
      xaxis: axis({ range: [start / scale, end / scale], title: { text: title, standoff: 6 }, showgrid: false, anchor: "y2", exponentformat: "none" }),
      yaxis: axis({ range: [0, this.top / this.unit.size], ticksuffix: ` ${this.unit.name}`, fixedrange: true, domain: [0.06, 0.98] }),
      yaxis2: { range: [0, 1], domain: [0, 0.05], visible: false, fixedrange: true },
      margin: { l: 8, r: 8, t: 24, b: 8 },
      dragmode: TOUCH.matches ? false : "zoom", // a finger must still be able to scroll the page
      hovermode: TOUCH.matches ? false : "x", // a label would stay where the last tap was
      hoverdistance: -1,
      ...this.decorations(passes, scale),
    }), CONFIG);
    this.root.querySelector(".live").hidden = !traces.find(trace => trace.name === "allocated").visible;
    if (isNew) this.listenToDrags();
  }

  // Plotly's own click gives the point that was last hovered over, which for a finger is that of the tap before.
  listenToKeysAndTaps() {
    let pressed = null;
    this.chart.addEventListener("pointerdown", event => (pressed = event.button ? null : event));
    addEventListener("pointercancel", () => (pressed = null));
    addEventListener("pointerup", ({ clientX, clientY }) => {
      const isTap = pressed && Math.hypot(clientX - pressed.clientX, clientY - pressed.clientY) <= MOST_TAP_PIXELS;
      pressed = null;
      if (isTap) this.chooseAt(clientX);
    });
    this.chart.addEventListener("keydown", event => {
      if (!(event.key in KEYS) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.act(KEYS[event.key]);
    });
  }

  chooseAt(pixel) {
    const area = this.chart.querySelector(".nsewdrag")?.getBoundingClientRect(), [start, end] = this.range;
    if (!area) return;
    const time = start + ((pixel - area.left) / area.width) * (end - start);
    const distance = index => Math.abs(this.data.times[index] - time);
    this.chosen = this.visible().reduce((best, index) => (distance(index) < distance(best) ? index : best));
    this.chart.focus({ preventScroll: true });
    this.draw();
  }

  listenToDrags() {
    this.chart.on("plotly_relayout", change => {
      if (!("xaxis.range[0]" in change && "xaxis.range[1]" in change)) return;
      this.range = [change["xaxis.range[0]"] * this.scale, change["xaxis.range[1]"] * this.scale];
      this.draw();
    });
  }

  time(time) {
    if (this.data.clock === "events") return `event ${Math.round(time).toLocaleString("en")}`;
    return time < 600 ? `${time.toFixed(time < 0.01 ? 4 : 2)}\u00a0s` : time < 3 * 3600 ? `${(time / 60).toFixed(1)} min` : `${(time / 3600).toFixed(2)} h`;
  }

  showLedger() {
    const { times, totals, owners, seen, kinds, whens } = this.data, index = this.chosen;
    const what = { peak: " at the peak", failure: " at the failure", fullest: " at its fullest" }[kinds[index]] ?? "";
    const when = [whens[index], `${kinds[index] === "top" ? "near" : "at"} ${this.time(times[index])}`].filter(Boolean).join(", ");
    this.root.querySelector(".when").replaceChildren(element("b", "", size(totals[index]) + what), when);
    const matters = ([, sizes]) => sizes[index] || sizes.some(bytes => bytes > this.top * LEAST_SHARE);
    const rows = Object.entries(owners).filter(matters).reverse().map(([name, sizes]) => {
      const row = element("tr", sizes[index] ? "" : "muted",
        element("td", "", element("i", `swatch owner-${name}`), name),
        element("td", "size", sizes[index] ? size(sizes[index]) : "–"));
      return Object.assign(row, { title: DATA.owners[name][2] });
    });
    this.root.querySelector(".ledger").replaceChildren(...rows);
    this.root.querySelector(".seen").textContent =
      seen[index] === times[index] && this.data.clock === "events" ? "The total is the trace's, and the owners are inferred."
      : seen[index] === times[index] ? "The total and its owners were measured at this moment."
      : seen[index] === null ? "Only the total was measured here."
      : `The total was measured here. The owners are from the nearest look that fits, at ${this.time(seen[index])}, and from blocks that were born by then and lived on.`;
    this.button("whole").disabled = this.button("out").disabled = this.range === this.whole;
  }
}
