// The chosen run, and every run that it came from.

const LINEAGE = {unfolded: 2, most: 200};

function fileLine(file) {
  const producer = runsByNumber.get(file.producer);
  return html("div", {}, file.name, file.origin && ` = ${file.origin}`, " ",
    faint(`${sizeText(file.size)} · ${file.digest} `),
    producer && runLink(producer, `from run ${producer.number}`));
}

function runDetails(run) {
  const chips = (map, text) =>
    [...map].map(([name, value]) => html("span", {class: "chip"}, faint(name), " ", text(value)));
  const moreSources = run.moreSources > 0 ? [faint(`and ${run.moreSources} more`)] : [];
  const rows = [
    ["Error", run.error],
    ["Ran because", run.reasons.map(reason => html("div", {}, reason))],
    ["Metrics", chips(run.metrics, numberText)],
    ["Params", chips(run.params, String)],
    ["Commit", run.commit && run.commit + (run.dirty ? ", with uncommitted changes" : "")],
    ["Sources", [...run.sources.map(fileLine), ...moreSources]],
    ["Inputs", run.inputs.map(fileLine)],
    ["Continues", run.continues.map(number => runLink(runsByNumber.get(number), `run ${number} `))],
    ["Outputs", run.outputs.map(fileLine)],
    ["Facts", chips(run.facts, String)],
  ];
  return html("dl", {}, rows.filter(([, content]) => content.length > 0)
    .map(([title, content]) => [html("dt", {}, title), html("dd", {}, content)]));
}

function drawLineage() {
  const runs = new Set([view.focused]);
  for (const run of runs) {
    producersOf(run).forEach(producer => runs.add(producer));
  }
  const step = (run, index) => html("details", {class: `step ${run.status}`, open: index < LINEAGE.unfolded},
    html("summary", {}, html("b", {}, run.label), statusBadge(run.status),
      faint(dotted(`run ${run.number}`, timeText(run.started), durationText(run.seconds), run.who))),
    runDetails(run));
  const earlier = [...runs].slice(1, LINEAGE.most)
    .sort((a, b) => b.started - a.started || b.number - a.number);
  const left = runs.size - LINEAGE.most;
  fillSection("lineage",
    heading("Lineage", `run ${view.focused.number} and the ${counted(runs.size - 1, "run")} behind it`),
    [view.focused, ...earlier].map(step),
    left > 0 && html("p", {class: "faint"}, `and ${left} more; choose the last one to go on`));
}
