// Parallel coordinates: an axis for each param that varies and for one metric, and a line for each run.

const PARALLEL = {height: 300, top: 34, bottom: 14, side: 64, mostAxes: 10};

/** Numbers are spread by their size, or by its logarithm if they span orders of magnitude. @param {ParamValue[]} values */
function parallelAxis(values) {
  const pixels = [PARALLEL.height - PARALLEL.bottom, PARALLEL.top];
  const distinct = sortedBy([...new Set(values)], value => value, true);
  const numbers = distinct.filter(value => typeof value === "number");
  const [low, high] = [numbers[0], numbers[numbers.length - 1]];
  const isNumeric = numbers.length === distinct.length && distinct.length > 8;
  const scale = scaleOf(
    isNumeric ? [low, high] : [0, distinct.length - 1],
    pixels,
    isNumeric && low > 0 && high >= 100 * low,
  );
  return {
    at: (/** @type {ParamValue} */ value) => scale.at(isNumeric ? Number(value) : distinct.indexOf(value)),
    ticks: isNumeric
      ? scale.ticks(5).map(tick => Number(tick.toPrecision(10)))
      : distinct.filter((_, at) => at % Math.ceil(distinct.length / 12) === 0),
  };
}

/** @param {Run[]} all @param {string} metric */
function parallelPicture(all, metric) {
  const runs = sortedBy(
    all.filter(run => typeof run.metrics.get(metric) === "number"),
    run => run.metrics.get(metric),
    true,
  );
  const scores = runs.map(run => run.metrics.get(metric) ?? 0);
  const metricScale = scaleOf(
    [scores[0], scores[scores.length - 1]],
    [PARALLEL.height - PARALLEL.bottom, PARALLEL.top],
  );
  const axes = varyingParams(runs)
    .slice(0, PARALLEL.mostAxes)
    .map(name => {
      const values = runs.map(run => run.allParams.get(name) ?? "not set");
      return {name, values, ...parallelAxis(values)};
    });
  if (axes.length === 0 || runs.length < 3) {
    return null;
  }
  axes.push({
    name: metric,
    values: scores,
    at: value => metricScale.at(Number(value)),
    ticks: metricScale.ticks(5).map(tick => Number(tick.toPrecision(10))),
  });
  const width = Math.max(140 * axes.length, Math.min(innerWidth, 1440) - 100);
  /** @param {number} index */
  const across = index => PARALLEL.side + (index * (width - 2 * PARALLEL.side)) / (axes.length - 1);
  /** @param {Run} run @param {number} rank */
  const line = (run, rank) =>
    svg(
      "a",
      {href: linkTo(`run/${run.number}`), tabindex: -1},
      svg(
        "title",
        {},
        `run ${run.number}: ${tellingText(
          run,
          runs,
          axes.map(axis => axis.name),
        )} ${metric}=${numberText(scores[rank])}`,
      ),
      svg("polyline", {
        points: axes.map((axis, index) => `${across(index)},${axis.at(axis.values[rank])}`).join(" "),
        style: `stroke: color-mix(in oklab, var(--series1) ${(100 * (scores[rank] - scores[0])) / (scores[scores.length - 1] - scores[0] || 1)}%, var(--series0))`,
      }),
    );
  return html(
    "div",
    {class: "scroll"},
    svg(
      "svg",
      {class: "parallel", width, height: PARALLEL.height},
      runs.map(line),
      axes.map((axis, index) =>
        svg(
          "g",
          {transform: `translate(${across(index)})`},
          svg("line", {y1: PARALLEL.top, y2: PARALLEL.height - PARALLEL.bottom}),
          svg("text", {class: "name", y: 14, "text-anchor": "middle"}, shortened(axis.name, 16)),
          axis.ticks.map(tick =>
            svg(
              "text",
              {x: index > 0 ? 6 : -6, y: axis.at(tick) + 4, "text-anchor": index > 0 ? "start" : "end"},
              shortened(paramText(tick), 9),
            ),
          ),
        ),
      ),
    ),
  );
}

/** @param {Run[]} runs */
function parallelSection(runs) {
  const metrics = sortedBy(
    namesIn(runs, run => run.metrics).filter(name => runs.filter(run => run.metrics.has(name)).length >= 3),
    name => Number(/val|test/i.test(name)),
    false,
  );
  const metric = metrics.includes(chosen("metric")) ? chosen("metric") : metrics[0];
  const picture =
    metrics.length > 0 &&
    (parallelPicture(runs, metric) ?? faint(`The runs that have ${metric} differ in no param.`));
  return (
    picture && [
      heading(
        "Params against a metric",
        "a line for each run, from blue for the lowest to orange for the highest",
        menu(
          "Metric",
          "metric",
          metrics.map(name => [name, name]),
        ),
      ),
      picture,
    ]
  );
}
