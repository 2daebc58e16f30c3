// The time and money that the listed runs took, by target.

/** Seconds in all, or times the "cpus" or "gpus" that each run held. */
function secondsUsed(runs, resource) {
  const held = run => resource ? Number(run.facts.get(resource)) || 0 : 1;
  return runs.reduce((sum, run) => sum + (run.seconds ?? 0) * held(run), 0);
}

function drawCost() {
  const most = 12;
  const targets = [...groupBy(listedRuns, run => run.target)]
    .map(([target, runs]) => ({target, runs, seconds: secondsUsed(runs)}))
    .sort((a, b) => b.seconds - a.seconds);
  const resourceColumn = (title, resource) => secondsUsed(listedRuns, resource) > 0 &&
    {title, style: "number", cell: row => durationText(secondsUsed(row.runs, resource))};
  const money = runs => runs.reduce((sum, run) => sum + (Number(run.facts.get("cost")) || 0), 0);
  const moneyText = amount => amount >= 0.1 ? amount.toFixed(2) : amount.toPrecision(2);
  const longest = targets[0].seconds || 1;
  const bar = row => html("div", {class: "bar", style: `width: ${300 * row.seconds / longest}px`});
  const columns = [
    {title: "Target", cell: row => row.target},
    {title: "Runs", style: "number", cell: row => String(row.runs.length)},
    resourceColumn("CPU time reserved", "cpus"),
    resourceColumn("GPU time reserved", "gpus"),
    money(listedRuns) > 0 && {title: "Cost", style: "number", cell: row => moneyText(money(row.runs))},
    {title: "Time", style: "number", cell: row => durationText(row.seconds)},
    {title: "", cell: bar},
  ];
  fillSection("cost",
    heading("Cost", targets.length > most ? `the top ${most} of ${targets.length} targets` : "by target"),
    listTable(columns.filter(Boolean), targets.slice(0, most)));
}
