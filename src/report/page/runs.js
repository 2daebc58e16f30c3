// The table of runs, a page at a time.

/** @typedef {Column<Run> & {key: string, title: string, value: (run: Run) => ParamValue | null | undefined}} RunColumn */

const COMPARISON = /^([^<>=!]+)(<=|>=|!=|==?|<|>)(.*)$/;
const TABLE = {rows: 50, params: 12, metrics: 12};

/** A word is a comparison such as `loss<0.5`, or text to look for. @param {string} word @returns {(run: Run) => boolean} */
function runTest(word) {
  const [, name, sign, typed] = word.replaceAll('"', "").match(COMPARISON) ?? [];
  if (!name) {
    const wanted = word.replaceAll('"', "").toLowerCase();
    return run =>
      [run.label, run.status, run.user, ...run.experiments, ...run.tags, run.note].some(text =>
        text.toLowerCase().includes(wanted),
      ) || String(run.number) === word;
  }
  if (typed === "") {
    return () => true;
  }
  const typedNaN = /^nan$/i.test(typed) ? typed : "nan";
  return run => {
    const value = run.metrics.has(name) ? (run.metrics.get(name) ?? typedNaN) : run.allParams.get(name);
    const order =
      typeof value === "number" ? Math.sign(value - Number(typed)) : value === typed ? 0 : Number.NaN;
    return value !== undefined && (sign === "!=" ? order !== 0 : sign.includes("<=>"[order + 1] ?? "?"));
  };
}

/** The words of the search. Spaces around a sign, or in quotes, end none. */
function searchWords() {
  return (
    chosen("find")
      .replace(/\s*([<>=!]+)\s*/g, "$1")
      .match(/("[^"]*"?|[^\s"])+/g) ?? []
  );
}

function noMatchText() {
  const names = searchWords().flatMap(word => word.match(COMPARISON)?.[1] ?? []);
  const unknown = names.find(
    name => !known.listed.some(run => run.metrics.has(name) || run.allParams.has(name)),
  );
  return unknown ? `No run has a metric or param "${unknown}"` : "No run matches";
}

function filteredRuns() {
  const [target, status, experiment, user] = ["target", "status", "experiment", "user"].map(chosen);
  const tests = searchWords().map(runTest);
  return known.listed.filter(
    run =>
      (!target || run.target === target) &&
      (!status || run.status === status) &&
      (!experiment || run.experiments.includes(experiment)) &&
      (!user || run.user === user) &&
      tests.every(test => test(run)),
  );
}

/** @param {string} name @returns {RunColumn} */
function paramColumn(name) {
  /** @param {Run} run */
  const cell = run =>
    run.params.has(name)
      ? paramText(run.params.get(name))
      : run.allParams.has(name) &&
        html("i", {title: "of a step upstream"}, paramText(run.allParams.get(name)));
  return {key: `params.${name}`, title: name, style: "number", value: run => run.allParams.get(name), cell};
}

/** @param {string} name @returns {RunColumn} */
function metricColumn(name) {
  return {
    key: `metrics.${name}`,
    title: name,
    style: "number metric",
    value: run => run.metrics.get(name),
    cell: run => numberText(run.metrics.get(name)),
  };
}

/** @param {Run[]} runs @returns {RunColumn[]} */
function runColumns(runs) {
  /** @type {(title: string, value: RunColumn["value"], cell: RunColumn["cell"], style?: string) => RunColumn} */
  const column = (title, value, cell, style) => ({key: title.toLowerCase(), title, value, cell, style});
  return [
    column(
      "Run",
      run => run.number,
      run => runLink(run, String(run.number)),
    ),
    column(
      "Target",
      run => run.label,
      run => run.label,
    ),
    column(
      "Status",
      run => run.status,
      run => statusBadge(run.status),
    ),
    column("Tags and note", run => run.tags.join(" ") + run.note, marksOf, "marks"),
    ...namesIn(runs, run => run.metrics)
      .slice(0, TABLE.metrics)
      .map(metricColumn),
    ...varyingParams(runs).slice(0, TABLE.params).map(paramColumn),
    ...(sampleOf(runs).some(run => run.experiments.length > 0)
      ? [
          column(
            "Experiment",
            run => run.experiments[0],
            run => run.experiments.join(", "),
          ),
        ]
      : []),
    ...(hasSeveralUsers()
      ? [
          column(
            "User",
            run => run.user,
            run => run.user,
          ),
        ]
      : []),
    column(
      "Time",
      run => run.seconds,
      run => durationText(run.seconds),
      "number",
    ),
    column(
      "Started",
      run => run.started,
      run => faint(timeText(run.started)),
    ),
  ];
}

/**
 * Null unless runs of one target among these ran on different code or data.
 * @param {Run[]} runs
 * @param {Contrasts} contrasts
 * @returns {Column<Run> | null}
 */
function versionColumn(runs, contrasts) {
  const versions = new Map(contrasts.versions);
  const differ = [
    ...groupBy(
      runs.filter(run => versions.has(run.number)),
      run => run.target,
    ).values(),
  ].some(group => group.some(run => versions.get(run.number) !== versions.get(group[0].number)));
  return differ
    ? {
        title: "Code + data",
        style: "version",
        cell: run => versions.has(run.number) && `v${versions.get(run.number)}`,
      }
    : null;
}

/** @param {Run[]} runs @param {string} label */
function tickBox(runs, label) {
  const ticked = new Set(tickedRuns().map(run => run.number));
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({target}) => {
    const numbers = new Set(runs.map(run => run.number));
    const others = tickedRuns().filter(run => !numbers.has(run.number));
    choose({runs: runsText(target.checked ? [...others, ...runs].slice(0, MOST_TICKED) : others)});
  };
  const checked = runs.length > 0 && runs.slice(0, MOST_TICKED).every(run => ticked.has(run.number));
  return html("input", {type: "checkbox", "aria-label": label, checked, onchange});
}

/** @param {RunColumn} column @returns {Column<Run>} */
function withSortButton(column) {
  const isSorted = (chosen("sort") || "run") === column.key;
  const onclick = () =>
    choose({sort: column.key, ascending: isSorted && !isOn("ascending") ? 1 : "", page: ""});
  return {
    ...column,
    title: html(
      "button",
      {class: "plain", "aria-label": `Sort by ${column.title}`, onclick},
      column.title,
      isSorted && (isOn("ascending") ? " ↑" : " ↓"),
    ),
  };
}

/** The runs in the order of the table. A group comes where its first run would. @param {Run[]} runs @param {RunColumn[]} columns */
function arrangedRuns(runs, columns) {
  const order = columns.find(column => column.key === chosen("sort"));
  const sorted = order ? sortedBy(runs, order.value, isOn("ascending")) : runs;
  const grouping = columns.find(column => column.key === chosen("group"));
  const groups = grouping ? groupBy(sorted, run => grouping.value(run) ?? "") : null;
  return {grouping, groups, runs: groups ? [...groups.values()].flat() : sorted};
}

/** @param {Run[]} all @param {RunColumn[]} valueColumns @param {Contrasts} contrasts */
function runTable(all, valueColumns, contrasts) {
  const {grouping, groups, runs} = arrangedRuns(all, valueColumns);
  const page = Math.max(0, Math.min(Number(chosen("page")) || 0, Math.ceil(runs.length / TABLE.rows) - 1));
  const shown = runs.slice(page * TABLE.rows, (page + 1) * TABLE.rows);
  /** @type {Column<Run>[]} */
  const columns = [
    {
      title: tickBox(runs, `Tick all ${counted(Math.min(runs.length, MOST_TICKED), "run")}`),
      style: "tick",
      cell: run => tickBox([run], `Tick run ${run.number}`),
    },
    ...valueColumns.map(withSortButton),
  ];
  columns.splice(4, 0, ...[versionColumn(shown, contrasts) ?? []].flat());
  /** @param {Run} run @param {number} index */
  const groupRow = (run, index) => {
    const value = grouping?.value(run) ?? "";
    const members = groups?.get(value);
    const title = `${grouping?.title} ${value === "" ? "not set" : paramText(value)}`;
    return (
      members &&
      (index === 0 || members[0] === run) &&
      html(
        "tr",
        {class: "group"},
        html("td", {class: "tick"}, tickBox(members, `Tick the ${members.length} with ${title}`)),
        html(
          "td",
          {colspan: columns.length - 1},
          html("b", {}, title),
          faint(` · ${counted(members.length, "run")}`),
        ),
      )
    );
  };
  /** @param {string} text @param {number} to @param {boolean} disabled */
  const turn = (text, to, disabled) =>
    html("button", {disabled, "aria-label": `${text} page`, onclick: () => choose({page: to || ""})}, text);
  const range = `${page * TABLE.rows + 1}–${page * TABLE.rows + shown.length} of ${counted(runs.length, "run")}`;
  const node = [
    tableOf(
      columns,
      shown.map((run, index) => [groupRow(run, index), tableRow(columns, run)]),
    ),
    html(
      "div",
      {class: "controls pager"},
      faint(runs.length > 0 ? range : noMatchText(), !known.isWhole && ", so far"),
      turn("Previous", page - 1, page === 0),
      turn("Next", page + 1, (page + 1) * TABLE.rows >= runs.length),
    ),
  ];
  return {node, shown};
}

/** @param {RunColumn[]} columns */
function runFilters(columns) {
  /** @param {string} field @param {string} all @param {Iterable<string>} values */
  const filter = (field, all, values) => {
    const options = [...new Set(values).add(chosen(field))].filter(Boolean).sort().slice(0, 1000);
    return (
      options.length > 0 &&
      menu(
        `Filter by ${field}`,
        field,
        [["", all], ...options.map(value => /** @type {[string, string]} */ ([value, value]))],
        {page: ""},
      )
    );
  };
  const groupings = columns.filter(column => /^(target|status|experiment|user|params\.)/.test(column.key));
  return [
    filter(
      "target",
      "All targets",
      known.listed.map(run => run.target),
    ),
    filter(
      "status",
      "Any status",
      known.listed.map(run => run.status),
    ),
    filter("experiment", "All experiments", [
      ...known.listed.map(run => run.experiment),
      ...[...known.hits.values()].flat(),
    ]),
    filter("user", "All users", hasSeveralUsers() ? known.listed.map(run => run.user) : []),
    menu(
      "Group by",
      "group",
      [
        ["", "No groups"],
        ...groupings.map(
          column => /** @type {[string, string]} */ ([column.key, `Group by ${column.title}`]),
        ),
      ],
      {page: ""},
    ),
  ];
}

function tickedBar() {
  const count = tickedRuns().length;
  return count === 0
    ? faint("Tick runs to plot and compare them")
    : [
        html("b", {}, `${count} ticked`),
        html("a", {href: linkTo("curves")}, "Curves"),
        html("a", {href: linkTo("compare")}, "Compare"),
        html("button", {class: "plain link", onclick: () => choose({runs: ""})}, "Clear"),
      ];
}

/** @returns {View} */
function runsView() {
  const [filters, ticked, table] = [
    html("span", {class: "controls"}),
    html("span", {class: "controls"}),
    html("div", {id: "runs"}),
  ];
  /** @type {{key: string, contrasts: Contrasts}} */
  let versions = {key: "", contrasts: {versions: [], seeds: []}};
  const refresh = async () => {
    if (known.listed.length === 0) {
      fill(
        table,
        emptyNote("Nothing has run yet. Build a target, and its run appears here:", "mlbuild //..."),
      );
      return;
    }
    const runs = filteredRuns();
    const columns = runColumns(runs);
    const {node, shown} = runTable(runs, columns, versions.contrasts);
    fill(filters, runFilters(columns));
    fill(ticked, tickedBar());
    fill(table, node);
    const key = keyOf(shown);
    if (key !== versions.key) {
      versions = {key, contrasts: await source.contrasts(shown.map(run => run.number))};
      if (versions.contrasts.versions.length > 0) {
        redraw();
      }
    }
  };
  const search = searchBox("Search runs", "Search, or loss<0.5 lr=0.1", "find", {page: ""});
  return {node: html("section", {}, heading("Runs", ticked, search, filters), table), refresh};
}
