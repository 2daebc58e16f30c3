// The metric histories of the ticked runs, overlaid.

function curveChart(name, runs) {
  const pointsOf = run => (run.curves.get(name) ?? []).filter(point => point[1] !== null);
  const lines = (x, y) => runs.map((run, index) => run.curves.has(name) && svg("polyline", {
    class: "curve",
    style: `stroke: ${seriesColour(index)}`,
    points: pointsOf(run).map(([step, value]) => `${x(step)},${y(value)}`).join(" "),
  }, svg("title", {}, `run ${run.number}: ${numberText(run.curves.get(name).at(-1)[1])} at the end`)));
  return html("div", {}, html("h3", {}, name), chart(name, runs.flatMap(pointsOf), 280, 190, lines));
}

function drawCurves() {
  if (!listedRuns.some(run => run.curves.size > 0)) {
    return;
  }
  const runs = [...view.plotted];
  const telling = namesIn(runs, "params").filter(name => valueCount(runs, name) > 1).slice(0, 3);
  const entry = (run, index) => html("span", {},
    html("span", {class: "swatch", style: `--status: ${seriesColour(index)}`}),
    runLink(run, `run ${run.number}`), " ",
    faint(telling.filter(name => run.params.has(name))
      .map(name => `${name} ${paramText(run.params.get(name))}`).join(", ") || run.label));
  fillSection("curves",
    heading("Training curves", "by step, for the runs ticked in the table"),
    html("div", {class: "legend"}, runs.map(entry)),
    html("div", {class: "charts"}, namesIn(runs, "curves").slice(0, 24).map(name => curveChart(name, runs))));
}
