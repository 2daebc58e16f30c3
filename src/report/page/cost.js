// The time and money that the runs took, by target.

/** @param {Cost[]} costs */
function costTable(costs) {
  /** @param {number} amount */
  const moneyText = amount => (amount >= 0.1 ? amount.toFixed(2) : amount.toPrecision(2));
  /** @type {(Column<Cost> | false)[]} */
  const columns = [
    {title: "Target", cell: row => row.target},
    {title: "Runs", style: "number", cell: row => String(row.runs)},
    costs.some(row => row.cpu > 0) && {
      title: "CPU time reserved",
      style: "number",
      cell: row => durationText(row.cpu),
    },
    costs.some(row => row.gpu > 0) && {
      title: "GPU time reserved",
      style: "number",
      cell: row => durationText(row.gpu),
    },
    costs.some(row => row.money > 0) && {title: "Cost", style: "number", cell: row => moneyText(row.money)},
    {title: "Time", style: "number", cell: row => durationText(row.seconds)},
    {
      title: "",
      cell: row =>
        html("div", {class: "bar", style: `width: ${(200 * row.seconds) / (costs[0].seconds || 1)}px`}),
    },
  ];
  return listTable(
    columns.filter(column => column !== false),
    costs,
  );
}

/** It reads every run, so the live page does that only when it is opened. @returns {View} */
function costSection() {
  const table = html("div");
  const load = oneAtATime(async () => details.open && fill(table, costTable(await source.cost())));
  const details = html(
    "details",
    {open: report !== null, ontoggle: load},
    html("summary", {}, html("h2", {}, "Cost"), faint(" of the targets that took longest")),
    table,
  );
  const node = html("section");
  const refresh = () => {
    if (known.listed.length > 0 && !node.firstChild) {
      node.append(details);
    }
  };
  return {node, refresh};
}
