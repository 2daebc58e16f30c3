// Axes with lines and dots.

/** Maps values to pixels between `from` and `to`, with round `ticks`. */
function linearScale(values, from, to) {
  let low = values.reduce((a, b) => Math.min(a, b), Infinity);
  let high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  if (!(high - low > Math.abs(high) * 1e-9)) {
    const middle = Number.isFinite(low) ? low : 0;
    const margin = Math.abs(middle) / 10 || 1;
    [low, high] = [middle - margin, middle + margin];
  }
  const rough = Math.max((high - low) / 5, values.every(Number.isInteger) ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.floor(low / step);
  const steps = Math.ceil(high / step) - first;
  return {
    at: value => from + (value / step - first) / steps * (to - from),
    ticks: Array.from({length: steps + 1}, (_, index) => (first + index) * step),
  };
}

/** Logarithmic for values, such as learning rates, that span powers of ten. */
function fittingScale(values, from, to) {
  const powers = values.map(Math.log10);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), Infinity));
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b), -Infinity));
  if (!(high - low >= 3 && high - low <= 9) || values.every(Number.isInteger)) {
    return linearScale(values, from, to);
  }
  return {
    at: value => from + (Math.log10(value) - low) / (high - low) * (to - from),
    ticks: Array.from({length: high - low + 1}, (_, index) => 10 ** (low + index)),
  };
}

/** `marks(x, y)` draws the content, given the scales for the [x, y] `points`. */
function chart(label, points, width, height, marks) {
  const box = {left: 50, right: width - 20, top: 8, bottom: height - 24};
  const x = fittingScale(points.map(point => point[0]), box.left, box.right);
  const y = linearScale(points.map(point => point[1]), box.bottom, box.top);
  const gridLine = tick => [
    svg("line", {class: "grid", x1: box.left, x2: box.right, y1: y.at(tick), y2: y.at(tick)}),
    svg("text", {x: box.left - 8, y: y.at(tick) + 4, "text-anchor": "end"}, numberText(tick)),
  ];
  const xLabel = tick =>
    svg("text", {x: x.at(tick), y: height - 6, "text-anchor": "middle"}, numberText(tick));
  return svg("svg", {viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label},
    y.ticks.map(gridLine),
    x.ticks.map(xLabel),
    marks(x.at, y.at));
}

function seriesColour(index) {
  return `var(--series${index % 8})`;
}
