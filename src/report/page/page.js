// The page as a whole. All scripts of this folder are joined into one, which then calls drawPage.

function focusRun(run) {
  view.focused = run;
  drawRunTable();
  drawConfusion();
  drawLineage();
}

function drawSummary() {
  const tile = (title, value) =>
    html("div", {class: "tile"}, faint(title), html("b", {}, value.toLocaleString("en")));
  const gpuSeconds = secondsUsed(listedRuns, "gpus");
  const scope = data.abridged ? ` · the latest ${counted(listedRuns.length, "run")}` : "";
  document.title = `${data.title} · mlbuild report`;
  fillSection("summary",
    html("h1", {}, data.title),
    faint(`mlbuild report of ${timeText(data.made)} · all times in UTC${scope}`),
    html("div", {class: "tiles"},
      tile("Targets", new Set(listedRuns.map(run => run.target)).size),
      tile("Runs", listedRuns.length),
      tile("Failed or lost", listedRuns.filter(run => ["failed", "lost"].includes(run.status)).length),
      tile("Time in steps", durationText(secondsUsed(listedRuns))),
      gpuSeconds > 0 && tile("GPU time", durationText(gpuSeconds))));
}

function drawPage() {
  view.plotted = new Set(listedRuns.filter(run => run.curves.size > 0).slice(0, 4));
  view.focused = listedRuns.find(run => run.metrics.size > 0) ?? listedRuns[0];
  drawSummary();
  drawPipeline();
  drawRuns();
  drawCurves();
  drawTrials();
  drawConfusion();
  drawLineage();
  drawCost();
}
