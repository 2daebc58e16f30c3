// Images side by side: a row for each run, and a column for each of a few steps.

const IMAGES = {runs: 8, steps: 5};

/** @param {Run[]} runs @param {Frame[][]} frames @param {number[]} steps */
function imageGrid(runs, frames, steps) {
  /** @param {Run} run @param {Frame | undefined} frame */
  const picture = (run, frame) => {
    const src = frame && `image?${query({run: run.number, ...frame})}`;
    return src
      ? html(
          "a",
          {href: src, target: "_blank"},
          html("img", {src, alt: `Run ${run.number} at step ${frame.step}`}),
        )
      : faint("none");
  };
  return html(
    "div",
    {class: "scroll"},
    html(
      "table",
      {class: "images"},
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          html("th"),
          steps.map(step => html("th", {}, `step ${step}`)),
        ),
      ),
      html(
        "tbody",
        {},
        runs.map((run, row) =>
          html(
            "tr",
            {},
            html("th", {}, runLink(run), html("div", {}, faint(tellingText(run, runs)))),
            steps.map(step =>
              html(
                "td",
                {},
                picture(
                  run,
                  frames[row].find(frame => frame.step === step),
                ),
              ),
            ),
          ),
        ),
      ),
    ),
  );
}

/** @param {() => Run[]} chosenRuns @returns {View} */
function imagesPanel(chosenRuns) {
  const [node, names, grid, note] = [html("section"), html("span"), html("div"), faint()];
  const slider = html("input", {
    type: "range",
    "aria-label": "Steps",
    min: 0,
    oninput: event => choose({frame: event.target.value}),
  });
  /** @type {(key: string, load: () => Promise<ImageSeries[][]>) => Promise<ImageSeries[][]>} */
  const lastSeries = lastAnswer();
  const refresh = async () => {
    const runs = chosenRuns().slice(0, IMAGES.runs);
    const series = await lastSeries(keyOf(runs), () =>
      Promise.all(runs.map(run => ask("images", {run: run.number}))),
    );
    const byLength = sortedBy(series.flat(), entry => entry.frames.length, false);
    const all = [...new Set(byLength.map(entry => entry.name))];
    if (
      all.length === 0 ||
      (runs.length === 1 &&
        byLength[0].frames.length === 1 &&
        !byLength.some(entry => entry.frames[0].logged !== undefined))
    ) {
      node.replaceChildren();
      return;
    }
    if (!node.firstChild) {
      node.append(heading("Images", note, names, slider), grid);
    }
    const name = all.includes(chosen("images")) ? chosen("images") : all[0];
    const frames = series.map(own => own.find(entry => entry.name === name)?.frames ?? []);
    const steps = [...new Set(frames.flat().map(frame => frame.step))].sort((a, b) => a - b);
    const most = Math.max(0, steps.length - IMAGES.steps);
    const first = Math.min(most, Number(chosen("frame") || most));
    Object.assign(slider, {max: most, value: first, hidden: most === 0});
    fill(
      note,
      dotted(
        counted(steps.length, "step"),
        chosenRuns().length > runs.length && `the first ${runs.length} runs`,
      ),
    );
    fill(
      names,
      menu(
        "Series of images",
        "images",
        all.map(each => [each, each]),
        {frame: ""},
      ),
    );
    const rows = runs.flatMap((_, row) => (frames[row].length > 0 ? [row] : []));
    fill(
      grid,
      imageGrid(
        rows.map(row => runs[row]),
        rows.map(row => frames[row]),
        steps.slice(first, first + IMAGES.steps),
      ),
    );
  };
  return {node, refresh};
}
