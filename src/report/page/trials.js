// The trials of a sweep or the members of a matrix, against one metric.

function trialChart(runs, metric, axis, best) {
  const across = run => axis ? run.params.get(axis) : run.number;
  const scored = runs.filter(run => Number.isFinite(run.metrics.get(metric)) && Number.isFinite(across(run)));
  const dots = (x, y) => scored.map(run => svg("circle", {
    cx: x(across(run)),
    cy: y(run.metrics.get(metric)),
    r: run === best ? 7 : 4.5,
    style: `fill: ${seriesColour(run === best ? 1 : 0)}; opacity: .85; cursor: pointer`,
    onclick: () => focusRun(run),
  }, svg("title", {}, `${run.label}: ${numberText(run.metrics.get(metric))}`)));
  return html("div", {}, html("h3", {}, `${metric} by ${axis || "run"}`),
    chart(metric, scored.map(run => [across(run), run.metrics.get(metric)]), 560, 270, dots));
}

/** The lineage has no sweep's goal, so the first choice of metric and direction is a guess from names. */
function chooseTrials(target, runs) {
  const metrics = namesIn(runs, "metrics");
  const metric = metrics.find(name => name.startsWith("val")) ?? metrics[0];
  const [axis] = varyingParams(runs)
    .filter(name => runs.every(run => typeof run.params.get(name) === "number"))
    .sort((a, b) => valueCount(runs, b) - valueCount(runs, a));
  view.trials = {target, metric, axis: axis ?? "", lowestFirst: null};
}

function drawTrials() {
  const members = latestOfEach(listedRuns)
    .filter(run => run.label !== run.target && run.status === "done" && run.metrics.size > 0);
  const groups = groupBy(members, run => run.target);
  if (groups.size === 0) {
    return;
  }
  if (!groups.has(view.trials.target)) {
    chooseTrials(members[0].target, groups.get(members[0].target));
  }
  const {target, metric, axis} = view.trials;
  const runs = groups.get(target);
  const lowestFirst = view.trials.lowestFirst ?? /loss|err|mse|mae|perplexity/i.test(metric);
  const ranked = sortedRuns(runs, run => run.metrics.get(metric), lowestFirst);
  const params = varyingParams(runs);
  const axes = params.filter(name => runs.some(run => typeof run.params.get(name) === "number"));
  const kept = presentRuns.get(target);
  const memberColumn = {
    title: "Member",
    cell: run => [runLink(run, run.label.slice(target.length + 1, -1)), run === kept && faint(" · kept")],
  };
  const columns =
    [memberColumn, ...versionColumns(runs), metricColumn(metric), ...params.slice(0, 6).map(paramColumn)];
  const change = changes => {
    Object.assign(view.trials, changes);
    drawTrials();
  };
  const changeTarget = other => {
    chooseTrials(other, groups.get(other));
    drawTrials();
  };
  const asOptions = names => names.map(name => [name, name]);
  fillSection("trials",
    heading("Sweeps and matrices", counted(runs.length, "member"),
      menu("target", asOptions([...groups.keys()]), target, changeTarget),
      menu("metric", asOptions(namesIn(runs, "metrics")), metric,
        name => change({metric: name, lowestFirst: null})),
      menu("order", [["high", "highest first"], ["low", "lowest first"]], lowestFirst ? "low" : "high",
        order => change({lowestFirst: order === "low"})),
      menu("axis", [["", "by run"], ...axes.map(name => [name, `by ${name}`])], axis,
        name => change({axis: name}))),
    html("div", {class: "halves"},
      trialChart(runs, metric, axis, ranked[0]),
      listTable(columns, ranked.slice(0, 8))));
}
