// The page as a whole. All scripts of this folder are joined into one, which then calls startPage.

const shell = {
  /** @type {View | null} */
  view: null,
  redraw: async () => {},
  /** @type {State | null} */
  state: null,
  isConnected: true,
  isPressed: false,
};

/** @returns {[string, string, () => View][]} The path, name and maker of each view in the top bar. */
function mainViews() {
  return [
    ["", "Pipeline", pipelineView],
    ["runs", "Runs", runsView],
    ["curves", "Curves", curvesView],
    ["compare", "Compare", compareView],
    ["models", "Models", modelsView],
  ];
}

function drawTop() {
  const {view} = address();
  const title = shell.state?.title ?? "";
  const ticked = tickedRuns().length;
  /** @param {[string, string, unknown]} entry */
  const tab = ([path, name]) =>
    html(
      "a",
      {href: linkTo(path), "aria-current": path === (view === "run" ? "runs" : view) && "page"},
      name,
      ticked > 0 && ["curves", "compare"].includes(path) && html("span", {class: "count"}, String(ticked)),
    );
  const scope = report?.abridged && `the latest ${counted(report.listed.length, "run")}`;
  fill(
    /** @type {HTMLElement} */ (document.getElementById("top")),
    html("h1", {}, title),
    html("nav", {"aria-label": "Views"}, mainViews().map(tab)),
    report
      ? faint(dotted(`report of ${timeText(report.made)} UTC`, scope))
      : html(
          "span",
          {class: `status ${shell.isConnected ? "done" : "failed"}`},
          shell.isConnected ? "live" : "mlbuild ui has stopped",
        ),
  );
  document.title = dotted(
    view === "run" && `Run ${address().subject}`,
    title,
    report ? "mlbuild report" : "mlbuild",
  );
}

/** Brings the view in line with the address and the data. */
function redraw() {
  drawTop();
  return shell.redraw();
}

function openView() {
  const {view, subject} = address();
  const [, , make] = mainViews().find(([path]) => path === view) ?? mainViews()[0];
  const opened = view === "run" ? runView(Number(subject)) : make();
  Object.assign(shell, {view: opened, redraw: oneAtATime(opened.refresh)});
  document.getElementById("view")?.replaceChildren(...leavesOf(opened.node));
  return redraw();
}

const poll = oneAtATime(async () => {
  const state = await source.state().catch(() => null);
  shell.isConnected = state !== null;
  if (!state) {
    drawTop();
    return;
  }
  if (shell.state?.lineage && state.lineage !== shell.state.lineage) {
    location.reload();
  }
  const hasChanged = state.stamp !== shell.state?.stamp;
  const before = shell.state;
  shell.state = state;
  known.now = state.now;
  const show = () => (shell.view ? redraw() : openView());
  if (hasChanged) {
    await loadRuns(state.last, show).catch(error => {
      shell.state = before;
      throw error;
    });
  }
  if (hasChanged || shell.view?.isTimed || known.listed.some(run => run.status === "running")) {
    show();
  } else {
    drawTop();
  }
});

function startPage() {
  addEventListener("hashchange", () => {
    // Before the first data has come, there is no view to replace.
    if (shell.view) {
      openView();
      document.getElementById("view")?.focus({preventScroll: true});
      scrollTo(0, 0);
    }
  });
  // A click is lost if its element is replaced between the press and the release.
  for (const name of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) {
    addEventListener(
      name,
      event => {
        shell.isPressed = /** @type {PointerEvent} */ (event).buttons > 0;
      },
      true,
    );
  }
  poll();
  if (!report) {
    setInterval(() => document.hidden || shell.isPressed || poll(), 300);
  }
}
