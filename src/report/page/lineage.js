// The runs that a run came from, and those that read it.

/** @param {Run} run */
function lineageStep(run) {
  const body = html("div");
  const ontoggle = oneAtATime(async () => fill(body, runFacts(run, await source.details(run.number))));
  return html(
    "details",
    {class: `step ${run.status}`, ontoggle},
    html(
      "summary",
      {},
      html("b", {}, run.label),
      statusBadge(run.status),
      runLink(run),
      faint(dotted(timeText(run.started), durationText(run.seconds), metricsText(run, 3))),
    ),
    body,
  );
}

/** @param {() => Run} present @returns {View} */
function lineageTab(present) {
  const most = 200;
  const [upstream, downstream] = [html("section"), html("section")];
  let drawn = "";
  const refresh = () => {
    const earlier = present().upstream(most).slice(0, most);
    const later = [...known.byNumber.values()]
      .filter(run => run.producers.includes(present().number))
      .slice(-most);
    // Drawing it again would close what the reader has opened.
    if (drawn !== `${keyOf(earlier)};${keyOf(later)}`) {
      drawn = `${keyOf(earlier)};${keyOf(later)}`;
      fill(
        upstream,
        heading(
          "Made from",
          earlier.length > 0 ? `${counted(earlier.length, "run")}, the nearest first` : "no other run",
        ),
        earlier.map(lineageStep),
      );
      fill(
        downstream,
        later.length > 0 && [heading("Read by", counted(later.length, "run")), later.map(lineageStep)],
      );
    }
  };
  return {node: [upstream, downstream], refresh};
}
