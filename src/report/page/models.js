// The registry.

/** @param {Gate[]} gates */
function gateLines(gates) {
  return gates.length === 0
    ? faint("none is declared")
    : gates.map(gate =>
        html(
          "div",
          {},
          html(
            "span",
            {class: `status ${gate.passes ? "done" : gate.value ? "failed" : "idle"}`},
            gate.passes ? "passes" : gate.value ? "misses" : "not tested",
          ),
          ` ${gate.text}`,
          faint(` · ${dotted(gate.value, gate.target)}`),
        ),
      );
}

/** @param {Model} model @param {boolean} open */
function modelEntry(model, open) {
  const name = `${model.name}@${model.version}`;
  const body = html("div");
  const ontoggle = oneAtATime(async () => {
    const run = known.byNumber.get(model.run);
    if (!run) {
      fill(
        body,
        emptyNote(
          `Its run is not in this ${report ? "report" : "checkout yet"}. This shows it:`,
          `mlbuild lineage ${name}`,
        ),
      );
      return;
    }
    const details = await source.details(run.number);
    const gates =
      !report &&
      (await ask("gates", {run: run.number, label: model.label}).then(gateLines, error =>
        faint(messageOf(error)),
      ));
    fill(
      body,
      definitions([
        ["Gates", gates],
        ["Metrics", chips([...run.metrics].map(([metric, value]) => [metric, numberText(value)]))],
        ["Params", chips([...run.allParams].map(([param, value]) => [param, String(value)]))],
        [
          "Made by",
          [
            runLink(run),
            ` of ${run.label}`,
            details.commit &&
              faint(` at ${details.commit}${details.dirty ? ", with uncommitted changes" : ""}`),
          ],
        ],
        [
          "Made from",
          [
            details.inputs.map(fileLine),
            run
              .upstream(20)
              .filter(other => !run.producers.includes(other.number))
              .map(other => html("div", {}, runLink(other), ` of ${other.label}`)),
          ],
        ],
        [
          "Files",
          [details.outputs.map(fileLine), copyButton("Copy get command", `mlbuild model get ${name}`)],
        ],
      ]),
    );
  });
  return html(
    "details",
    {class: "step done", open, ontoggle},
    html(
      "summary",
      {},
      html("b", {}, name),
      model.aliases.map(alias => html("span", {class: "chip tag"}, alias)),
      faint(dotted(model.label, model.registered.slice(0, 10), model.by)),
    ),
    body,
  );
}

/** @returns {View} */
function modelsView() {
  const node = html("div");
  let drawn = "";
  const refresh = async () => {
    const models = await source.models();
    const key = JSON.stringify([models, known.isWhole]);
    if (key !== drawn) {
      drawn = key;
      fill(
        node,
        models.length === 0
          ? html(
              "section",
              {},
              heading("Models", ""),
              emptyNote(
                "Nothing is registered yet. This gives a target's outputs a name and a version:",
                "mlbuild model register :train my-model",
              ),
            )
          : [...groupBy(models, model => model.name)].map(([name, versions]) =>
              html(
                "section",
                {},
                heading(name, counted(versions.length, "version")),
                versions.map((model, index) => modelEntry(model, index === 0)),
              ),
            ),
      );
    }
  };
  return {node, refresh};
}
