// The confusion matrix of the chosen run, of a run that tested its outputs, or else of the latest with one.

function confusionRow(name, counts, row) {
  const total = counts.reduce((a, b) => a + b, 0) || 1;
  const cell = (count, column) => {
    const colour = row === column ? "--accent" : "--failed";
    const strength = Math.round(100 * Math.sqrt(count / total));
    return html("td", {
      class: (count === 0 && "faint") || (strength > 70 && "strong"),
      style: `background: color-mix(in srgb, var(${colour}) ${strength}%, transparent)`,
    }, numberText(count));
  };
  return html("tr", {}, html("th", {}, name), counts.map(cell),
    html("th", {}, `${(100 * counts[row] / total).toFixed(1)}%`));
}

function drawConfusion() {
  const tests = allRuns.filter(run => run.confusion);
  const run = tests.find(test => test === view.focused) ??
    tests.find(test => producersOf(test).includes(view.focused)) ?? tests[0];
  if (!run) {
    return;
  }
  const {classes, counts} = run.confusion;
  fillSection("confusion",
    heading("Confusion matrix", `${run.label}, run ${run.number}: true classes down, predicted across`),
    html("div", {class: "scroll"}, html("table", {class: "matrix"},
      html("thead", {}, html("tr", {}, ["", ...classes, "recall"].map(name => html("th", {}, name)))),
      html("tbody", {}, classes.map((name, row) => confusionRow(name, counts[row], row))))));
}
