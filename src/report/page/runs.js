// The table of runs, a page at a time.

const TABLE = {rows: 12, params: 12, metrics: 12};

function searchText(run) {
  const params = [...run.params].map(([name, value]) => `${name}=${value}`);
  return [run.label, run.status, run.experiment, run.who, run.commit, ...params].join(" ").toLowerCase();
}

function filteredRuns() {
  const words = view.search.toLowerCase().split(/\s+/).filter(Boolean);
  return listedRuns.filter(run =>
    ["target", "status", "experiment"].every(member => !view[member] || run[member] === view[member]) &&
    words.every(word => searchText(run).includes(word)));
}

function paramColumn(name) {
  const value = run => run.params.get(name);
  return {key: `params.${name}`, title: name, style: "number", value, cell: run => paramText(value(run))};
}

function metricColumn(name) {
  const value = run => run.metrics.get(name);
  const cell = run => numberText(value(run));
  return {key: `metrics.${name}`, title: name, style: "number metric", value, cell};
}

/** A list that is empty unless runs of one target ran on different code or data. */
function versionColumns(runs) {
  const differ = [...groupBy(runs.filter(run => run.version), run => run.target).values()]
    .some(group => group.some(run => run.version !== group[0].version));
  const cell = run => run.version ? `v${run.version}` : "";
  return differ ? [{key: "version", title: "Code + data", value: run => run.version, cell}] : [];
}

function runColumns(runs) {
  const column = (title, value, cell = value, style = undefined) => ({key: title, title, value, cell, style});
  return [
    column("Run", run => run.number, run => runLink(run, String(run.number))),
    column("Target", run => run.label),
    column("Status", run => run.status, run => statusBadge(run.status)),
    ...versionColumns(runs),
    ...namesIn(runs, "metrics").slice(0, TABLE.metrics).map(metricColumn),
    ...varyingParams(runs).slice(0, TABLE.params).map(paramColumn),
    runs.some(run => run.experiment) && column("Experiment", run => run.experiment),
    column("Time", run => run.seconds, run => durationText(run.seconds), "number"),
    column("Started", run => run.started, run => timeText(run.started)),
  ].filter(Boolean);
}

function plotBox(run) {
  const onclick = event => {
    event.stopPropagation();
    view.plotted[event.target.checked ? "add" : "delete"](run);
    drawCurves();
  };
  const checked = view.plotted.has(run);
  return run.curves.size > 0 &&
    html("input", {type: "checkbox", "aria-label": `Plot run ${run.number}`, checked, onclick});
}

function changeTable(changes) {
  Object.assign(view, {page: 0}, changes);
  drawRunTable();
}

function withSortButton(column) {
  const sorted = view.sortedBy === column.key;
  const onclick = () => changeTable({sortedBy: column.key, ascending: sorted && !view.ascending});
  const arrow = sorted && (view.ascending ? " ↑" : " ↓");
  return {...column, title: html("button", {class: "plain", onclick}, column.title, arrow)};
}

function drawRunTable() {
  const runs = filteredRuns();
  const columns = runColumns(runs);
  const order = columns.find(column => column.key === view.sortedBy) ?? columns[0];
  const first = view.page * TABLE.rows;
  const shown = sortedRuns(runs, order.value, view.ascending).slice(first, first + TABLE.rows);
  const turn = (text, page, disabled) => html("button", {disabled, onclick: () => changeTable({page})}, text);
  const range = `${first + 1}–${first + shown.length} of ${counted(runs.length, "run")}`;
  fillSection("run-table",
    listTable([{title: "", cell: plotBox}, ...columns.map(withSortButton)], shown,
      run => ({class: run === view.focused && "focused", onclick: () => focusRun(run)})),
    html("div", {class: "controls pager"},
      faint(runs.length > 0 ? range : "No run matches"),
      turn("Previous", view.page - 1, first === 0),
      turn("Next", view.page + 1, first + shown.length >= runs.length)));
}

function drawRuns() {
  const filter = (member, all) => {
    const values = [...new Set(listedRuns.map(run => run[member]))].filter(Boolean).sort();
    const options = [["", all], ...values.map(value => [value, value])];
    return values.length > 0 && menu(member, options, view[member], value => changeTable({[member]: value}));
  };
  const search = html("input", {
    type: "search",
    placeholder: "Search, such as lr=0.1",
    "aria-label": "Search",
    value: view.search,
    oninput: event => changeTable({search: event.target.value}),
  });
  fillSection("runs",
    heading("Runs", "choose one to see its lineage below", search,
      filter("target", "All targets"),
      filter("status", "Any status"),
      filter("experiment", "All experiments")),
    html("div", {id: "run-table"}));
  drawRunTable();
}
