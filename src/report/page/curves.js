// The curves of some runs, with a chart for each metric.

/** @typedef {{runs: Run[], name: string, colour: number}} CurveGroup */

const MOST_CHARTS = 24;

/** The params that tell a run from the others. @param {Run} run @param {Run[]} runs */
function tellingText(run, runs, names = varyingParams(runs)) {
  return names
    .filter(name => run.allParams.has(name))
    .slice(0, 4)
    .map(name => `${name}=${paramText(run.allParams.get(name))}`)
    .join(" ");
}

/** One group for each run, or for the runs that differ only in their seed. @param {Run[]} runs @param {Contrasts} contrasts @returns {CurveGroup[]} */
function curveGroups(runs, contrasts) {
  const firstOf = new Map(
    (isOn("seeds", true) ? contrasts.seeds : []).flatMap(group => group.map(number => [number, group[0]])),
  );
  const varying = varyingParams(runs);
  const version = versionColumn(runs, contrasts);
  const hasTargets = runs.some(run => run.target !== runs[0].target);
  return [...groupBy(runs, run => firstOf.get(run.number) ?? run.number).values()].map((members, colour) => {
    const [first] = members;
    const shared = varying.filter(name =>
      members.every(run => run.allParams.get(name) === first.allParams.get(name)),
    );
    const name = dotted(
      members.length > 1 ? counted(members.length, "seed") : `run ${first.number}`,
      hasTargets && first.target,
      tellingText(first, runs, shared),
      version?.cell(first) ? `code ${version.cell(first)}` : "",
      members.length === 1 && first.tags.join(" "),
    );
    return {runs: members, name, colour};
  });
}

/** @param {CurveGroup[]} groups */
function legendOf(groups) {
  const most = 24;
  return (
    groups.length + (groups[0]?.runs.length ?? 0) > 2 && [
      groups.slice(0, most).map(({runs, name, colour}) =>
        html(
          "a",
          {
            href:
              runs.length > 1 ? linkTo("compare", {runs: runsText(runs)}) : linkTo(`run/${runs[0].number}`),
          },
          html("span", {class: "swatch", style: `background: ${seriesColour(colour)}`}),
          name,
        ),
      ),
      groups.length > most && faint(`and ${groups.length - most} more; point at a curve for its name`),
    ]
  );
}

/** A chart of one metric. It fetches again only the curves that may have changed. */
class MetricChart {
  /** @type {Map<number, {curve: Curve, key: string}>} */
  #loaded = new Map();
  #drawn = "";

  /** @param {string} metric @param {Element} parent */
  constructor(metric, parent) {
    this.metric = metric;
    this.chart = new Chart(metric, parent, range =>
      choose({[`zoom.${metric}`]: range.map(bound => Number(bound.toPrecision(10))).join("~")}),
    );
  }

  /** @param {Run[]} runs @param {number[] | null} range */
  async #load(runs, range) {
    let steps = range;
    if (range && chosen("axis") === "time") {
      const all = [...this.#loaded.values()].flatMap(({curve}) =>
        range.map(seconds => interpolate(timesOf(curve), 2, [1, 0], seconds)),
      );
      steps = all.length > 0 ? [Math.floor(Math.min(...all)), Math.ceil(Math.max(...all))] : null;
    }
    const shown = {
      width: this.chart.width - CHART.left - CHART.right,
      ...(steps && {from: steps[0], to: steps[1]}),
    };
    /** @param {Run} run */
    const keyFor = run => JSON.stringify([shown, run.isUnderWay ? shell.state?.stamp : run.status]);
    const keys = new Map(runs.map(run => [run.number, keyFor(run)]));
    const stale = [...keys.keys()].filter(number => this.#loaded.get(number)?.key !== keys.get(number));
    for (const curve of stale.length > 0 ? await source.curves(stale, this.metric, shown) : []) {
      this.#loaded.set(curve.run, {curve, key: keys.get(curve.run) ?? ""});
    }
    return [...keys.values()].join();
  }

  /** @param {Run[]} runs @param {Promise<CurveGroup[]>} grouping */
  async refresh(runs, grouping) {
    const bounds = chosen(`zoom.${this.metric}`).split("~").map(Number);
    const range = bounds[0] < bounds[1] ? bounds : null;
    const [loaded, groups] = await Promise.all([this.#load(runs, range), grouping]);
    const weight = Math.min(0.99, Math.max(0, Number(chosen("smooth")) || 0));
    const options = {range, isTime: chosen("axis") === "time", isLog: isOn("log"), isSmoothed: weight > 0};
    const key = JSON.stringify([loaded, options, weight, groups.map(group => group.name)]);
    if (key === this.#drawn) {
      return;
    }
    this.#drawn = key;
    this.chart.show(
      groups.flatMap(({runs: members, name, colour}) => {
        const curves = members
          .flatMap(run => this.#loaded.get(run.number)?.curve ?? [])
          .filter(curve => curve.buckets.length > 0)
          .map(curve => (options.isTime ? overTime(curve) : curve));
        const lines = curves.map(curve => smoothed(curve.buckets, weight));
        return lines.length === 0
          ? []
          : [
              {
                name,
                colour,
                isBand: lines.length > 1,
                broken: curves.find(curve => curve.broken !== null)?.broken,
                buckets: lines.length > 1 ? meanWithBand(lines, weight > 0) : lines[0],
              },
            ];
      }),
      options,
    );
  }
}

/**
 * @param {() => Run[]} chosenRuns
 * @param {() => Run[]} fallback The runs to draw if those have no curves.
 * @param {() => Child} lack What to show if these have none either.
 * @returns {View}
 */
function curvesPanel(chosenRuns, fallback = () => [], lack = () => null) {
  const [node, legend, grid] = [
    html("section"),
    html("div", {class: "legend"}),
    html("div", {class: "charts"}),
  ];
  const [note, optional] = [faint(), html("span", {class: "controls"})];
  const zooms = () =>
    Object.fromEntries(
      [...address().fields.keys()].filter(name => name.startsWith("zoom.")).map(name => [name, ""]),
    );
  const axis = menu("Across", "axis", [
    ["", "By step"],
    ["time", "By time"],
  ]);
  axis.addEventListener("change", () => choose(zooms()));
  const filter = searchBox("Filter the metrics", "Metric", "metric");
  const head = heading(
    "Curves",
    note,
    optional,
    filter,
    html(
      "label",
      {},
      "Smoothing ",
      html("input", {
        type: "range",
        min: 0,
        max: 0.99,
        step: 0.01,
        value: chosen("smooth") || 0,
        oninput: event => choose({smooth: Number(event.target.value) || ""}),
      }),
    ),
    toggle("Log scale", "log"),
    axis,
  );
  /** @type {Map<string, MetricChart>} */
  const charts = new Map();
  /** @type {(key: string, load: () => ReturnType<typeof withNames>) => ReturnType<typeof withNames>} */
  const lastNames = lastAnswer();
  /** @type {(key: string, load: () => Promise<Contrasts>) => Promise<Contrasts>} */
  const lastContrasts = lastAnswer();
  /** @param {Run[]} runs */
  const withNames = async runs => ({
    runs,
    all: runs.length === 0 ? [] : await source.curveNames(runs.map(run => run.number)),
  });
  const refresh = async () => {
    const [given, others] = [chosenRuns(), fallback()];
    const stamp = [...given, ...others].some(run => run.isUnderWay) ? shell.state?.stamp : "";
    const found = await lastNames(keyOf([...given, ...others]) + stamp, async () => {
      const own = await withNames(given);
      return own.all.length > 0 ? own : withNames(others);
    });
    const [runs, all] = [found.runs.map(run => known.byNumber.get(run.number) ?? run), found.all];
    const numbers = runs.map(run => run.number);
    const key = keyOf(runs);
    if (all.length === 0) {
      fill(node, lack());
      return;
    }
    if (!node.contains(head)) {
      node.replaceChildren(head, legend, grid);
    }
    const matching = all.filter(name => name.toLowerCase().includes(chosen("metric").toLowerCase()));
    const names = matching.slice(0, MOST_CHARTS);
    if (names.join("\n") !== [...charts.keys()].join("\n")) {
      charts.clear();
      grid.replaceChildren();
      for (const name of names) {
        charts.set(name, new MetricChart(name, grid));
      }
    }
    filter.hidden = all.length < 5;
    const grouping = lastContrasts(key, () => source.contrasts(numbers)).then(contrasts => {
      const groups = curveGroups(runs, contrasts);
      const hasSeeds = contrasts.seeds.some(
        group => group.filter(number => numbers.includes(number)).length > 1,
      );
      fill(
        note,
        dotted(
          runs.length > 1 && counted(runs.length, "run"),
          matching.length > names.length && `${names.length} of ${matching.length} metrics`,
          "drag to zoom",
        ),
      );
      fill(
        optional,
        Object.keys(zooms()).length > 0 && html("button", {onclick: () => choose(zooms())}, "Reset zoom"),
        hasSeeds && toggle("Average seeds", "seeds", true),
      );
      fill(legend, legendOf(groups));
      return groups;
    });
    await Promise.all([grouping, ...[...charts.values()].map(chart => chart.refresh(runs, grouping))]);
  };
  return {node, refresh};
}

function curvesView() {
  return curvesPanel(
    runsToCompare,
    // A test has no curves, but the training before it has.
    () =>
      sortedBy(
        [...new Set(runsToCompare().flatMap(run => run.upstream(10)))].filter(run => run.metrics.size > 0),
        run => run.number,
        true,
      ).slice(0, MOST_TICKED),
    () =>
      known.isWhole && [
        heading("Curves", ""),
        emptyNote(
          chosen("runs") !== ""
            ? "No ticked run that is here has reported a metric more than once. Tick others under Runs."
            : "A curve appears when a step reports a metric more than once: through TensorBoard, MLflow, W&B or a metrics.csv, or by printing it. Tick runs under Runs to choose which are drawn.",
        ),
      ],
  );
}
