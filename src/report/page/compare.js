// Runs side by side, and what differs between two of them.

/**
 * @typedef {{kind: string, name: string, before: unknown, after: unknown, files: string[], diff: string}} Difference
 * @typedef {{before: {run: number, label: string}, after: {run: number}, differences: Difference[]}} Comparison
 */

const MOST_COMPARED = 20;

/** @param {Run[]} runs @param {Contrasts} contrasts */
function valuesTable(runs, contrasts) {
  /** @param {RunColumn} column */
  const differs = column => runs.some(run => column.value(run) !== column.value(runs[0]));
  const rows = [
    ...(runs.some(run => run.label !== runs[0].label)
      ? [{title: "Target", cell: (/** @type {Run} */ run) => run.label}]
      : []),
    ...[versionColumn(runs, contrasts) ?? []].flat(),
    ...namesIn(runs, run => run.allParams)
      .map(paramColumn)
      .filter(column => isOn("same") || differs(column)),
    ...namesIn(runs, run => run.metrics).map(metricColumn),
    {title: "Time", cell: (/** @type {Run} */ run) => durationText(run.seconds)},
  ];
  /** @type {Column<Column<Run>>[]} */
  const columns = [
    {title: "", style: "label", cell: row => row.title},
    ...runs.map(run => ({
      title: [runLink(run), run.tags.map(tag => html("span", {class: "chip tag"}, tag))],
      style: "number",
      cell: (/** @type {Column<Run>} */ row) =>
        row.style?.includes("metric") ? html("b", {}, row.cell(run)) : row.cell(run),
    })),
  ];
  return listTable(columns, rows);
}

/** @param {string} diff */
function diffBlock(diff) {
  const kinds = new Map([
    ["+", "added"],
    ["-", "removed"],
    ["@", "faint"],
  ]);
  return html(
    "pre",
    {class: "diff scroll", tabindex: 0},
    diff
      .trimEnd()
      .split("\n")
      .map(line => html("span", {class: kinds.get(line[0]) ?? false}, line, "\n")),
  );
}

/** @param {Comparison[]} comparisons */
function codeDifferences(comparisons) {
  /** @param {Difference} difference */
  const summary = ({before, after}) =>
    before === null ? "only in the second" : after === null ? "only in the first" : "changed";
  const parts = comparisons.flatMap(({before, differences}) =>
    differences
      .filter(({kind}) => ["source", "command", "env"].includes(kind))
      .map(difference => [
        html(
          "h3",
          {},
          difference.name || difference.kind,
          faint(` · ${dotted(before.label, summary(difference))}`),
        ),
        difference.diff
          ? diffBlock(difference.diff)
          : difference.kind === "env"
            ? diffBlock(`-${difference.before ?? ""}\n+${difference.after ?? ""}`)
            : difference.files.map(line => html("div", {}, line)),
      ]),
  );
  return parts.length > 0 ? parts : html("p", {class: "faint"}, "They ran the same code.");
}

/** @param {Run[]} pair @param {[string, string][][]} lists */
function packageDifferences(pair, lists) {
  const versions = lists.map(list => groupBy(list, entry => entry[0]));
  /** @param {number} side @param {string} name */
  const textOf = (side, name) =>
    versions[side]
      .get(name)
      ?.map(entry => entry[1])
      .join(", ") ?? "not used";
  const names = [...new Set(lists.flat().map(([name]) => name))]
    .filter(name => textOf(0, name) !== textOf(1, name))
    .sort();
  /** @type {Column<string>[]} */
  const columns = [
    {title: "Package", cell: name => name},
    ...pair.map((run, side) => ({
      title: `run ${run.number}`,
      cell: (/** @type {string} */ name) => textOf(side, name),
    })),
  ];
  return names.length > 0
    ? listTable(columns, names)
    : html("p", {class: "faint"}, "They used the same versions of all packages.");
}

/** @param {Run[]} pair @returns {Promise<Child>} */
async function pairDifferences(pair) {
  const [code, ...lists] = await Promise.all([
    report ? null : ask("compare", {runs: pair.map(run => run.number).join()}),
    ...pair.map(run => source.packages(run.number)),
  ]);
  return [code && codeDifferences(code.comparisons), packageDifferences(pair, lists)];
}

/** @returns {View} */
function compareView() {
  const [values, parallel, pairHead, pairBody] = [html("section"), html("section"), html("div"), html("div")];
  const pairSection = html("section", {hidden: true}, pairHead, pairBody);
  const images = report ? null : imagesPanel(runsToCompare);
  /** @type {(key: string, load: () => Promise<Contrasts>) => Promise<Contrasts>} */
  const lastContrasts = lastAnswer();
  let drawnPair = "";
  const refresh = async () => {
    const runs = runsToCompare();
    if (runs.length < 2) {
      fill(
        values,
        known.isWhole && [
          heading("Compare", ""),
          emptyNote(
            "Tick two or more runs under Runs. This makes some to compare:",
            "mlbuild :train --grid lr=0.1,0.01",
          ),
        ],
      );
      return;
    }
    const shown = runs.slice(-MOST_COMPARED);
    const contrasts = await lastContrasts(keyOf(shown), () => source.contrasts(shown.map(run => run.number)));
    const scope =
      tickedRuns().length === 0
        ? `the latest ${runs.length} of ${runs[0].target}; tick others under Runs`
        : shown.length < runs.length
          ? `the latest ${shown.length} of ${runs.length} runs`
          : counted(runs.length, "run");
    fill(
      values,
      heading("Compare", scope, toggle("Show equal params", "same")),
      valuesTable(shown, contrasts),
    );
    fill(parallel, parallelSection(runs));
    const pair = [
      ["from", 0],
      ["to", runs.length - 1],
    ].map(
      ([field, index]) =>
        runs.find(run => String(run.number) === chosen(String(field))) ?? runs[Number(index)],
    );
    /** @param {string} field @param {Run} present */
    const choice = (field, present) =>
      menu(
        `Differences ${field}`,
        field,
        [present, ...runs.filter(run => run !== present)].map(run => [
          String(run.number),
          `${field} run ${run.number}`,
        ]),
      );
    pairSection.hidden = false;
    fill(
      pairHead,
      heading(
        report ? "Packages" : "Code and packages",
        !report && "with the steps upstream",
        choice("from", pair[0]),
        choice("to", pair[1]),
      ),
    );
    if (drawnPair !== keyOf(pair)) {
      fill(pairBody, await pairDifferences(pair));
      drawnPair = keyOf(pair);
    }
    await images?.refresh();
  };
  return {node: [values, parallel, pairSection, images?.node], refresh};
}
