// One run, with a tab for each side of it.

/** @param {NamedFile} file */
function fileLine(file) {
  const producer = known.byNumber.get(file.producer ?? 0);
  return html(
    "div",
    {},
    file.name,
    file.origin && ` = ${file.origin}`,
    " ",
    faint(`${sizeText(file.size)} · ${file.digest} `),
    producer && runLink(producer, `from run ${producer.number}`),
  );
}

/** @param {Run} run @param {Details} details */
function runFacts(run, details) {
  const inherited = [...run.allParams].filter(([name]) => !run.params.has(name));
  /** @param {Iterable<[string, ParamValue]>} params */
  const paramChips = params => chips([...params].map(([name, value]) => [name, String(value)]));
  return definitions([
    ["Error", details.error && html("span", {class: "problem"}, details.error)],
    ["Metrics", chips([...run.metrics].map(([name, value]) => [name, numberText(value)]))],
    ["Params", paramChips(run.params)],
    ["Upstream", paramChips(inherited)],
    ["Ran because", details.reasons.map(reason => html("div", {}, reason))],
    [
      "Command",
      details.command &&
        html(
          "pre",
          {},
          details.command.replace(/\$\{\{params\.([^}]+)\}\}/g, (whole, name) =>
            String(run.params.get(name) ?? whole),
          ),
        ),
    ],
    [
      "Commit",
      details.commit &&
        details.commit +
          (details.branch && ` on ${details.branch}`) +
          (details.dirty ? ", with uncommitted changes" : ""),
    ],
    ["Inputs", details.inputs.map(fileLine)],
    [
      "Continues",
      details.continues
        .flatMap(number => known.byNumber.get(number) ?? [])
        .map(earlier => [runLink(earlier), " "]),
    ],
    ["Outputs", details.outputs.map(fileLine)],
    [
      "Sources",
      report && [
        details.sources.map(fileLine),
        details.moreSources > 0 && faint(`and ${details.moreSources} more`),
      ],
    ],
  ]);
}

/** @param {() => Run} present @returns {View} */
function overviewTab(present) {
  const [facts, ending, confusion] = [html("section"), html("section"), html("section")];
  const images = report ? null : imagesPanel(() => [present()]);
  const curves = curvesPanel(() => [present()]);
  const usage = usagePanel();
  const refresh = async () => {
    const details = await source.details(present().number);
    fill(facts, runFacts(present(), details));
    fill(confusion, details.confusion && confusionMatrix(details.confusion));
    usage.show(details.usage);
    if (!report && present().status === "failed") {
      const {lines} = await ask("log", {run: present().number, first: -1, count: 12});
      fill(
        ending,
        lines.length > 0 && [
          heading("The end of its log", ""),
          html("pre", {class: "scroll", tabindex: 0}, lines.join("\n")),
        ],
      );
    }
    await Promise.all([curves.refresh(), images?.refresh()]);
  };
  return {node: [facts, ending, curves.node, images?.node, confusion, usage.node], refresh};
}

function usagePanel() {
  const node = html("section");
  const grid = html("div", {class: "charts small"});
  /** @type {Map<string, Chart>} */
  const charts = new Map();
  const titles = new Map([
    ["cpu", "CPUs in use"],
    ["memory", "Memory, GiB"],
    ["gpu", "GPU load, %"],
    ["gpu_memory", "GPU memory, GiB"],
  ]);
  /** @param {Details["usage"]} usage */
  const show = usage => {
    for (const [name, points] of groupBy(usage, point => point[0])) {
      if (charts.size === 0) {
        node.append(heading("Machine", "over the run's time"), grid);
      }
      const chart = charts.get(name) ?? new Chart(titles.get(name) ?? name, grid);
      const unit = name.endsWith("memory") ? 2 ** 30 : 1;
      const buckets = points.flatMap(([, seconds, value]) => [
        seconds,
        value / unit,
        value / unit,
        value / unit,
      ]);
      charts.set(name, chart);
      chart.show([{name: "", colour: 0, buckets}], {isTime: true, fromZero: true});
    }
  };
  return {node, show};
}

/** @param {() => Run} present @returns {View} */
function environmentTab(present) {
  const node = html("section");
  const refresh = async () => {
    const [details, packages] = await Promise.all([
      source.details(present().number),
      source.packages(present().number),
    ]);
    fill(
      node,
      definitions([
        ["Who", details.who],
        ["Run id", details.id],
        [
          "Facts",
          chips(
            details.facts.map(([name, value]) => [
              name.replaceAll("_", " "),
              name === "peak_memory" ? sizeText(Number(value)) : value,
            ]),
          ),
        ],
        ["Variables", chips(details.variables)],
        [
          "Packages and programs",
          packages.length > 0 ? chips(packages) : present().isUnderWay && faint("known when the run ends"),
        ],
      ]),
    );
  };
  return {node, refresh};
}

/** @param {number} number @returns {View} */
function runView(number) {
  const present = () => /** @type {Run} */ (known.byNumber.get(number));
  /** @type {[string, string, (present: () => Run) => View][]} */
  const all = [
    ["", "Overview", overviewTab],
    ["log", "Log", logTab],
    ["outputs", "Outputs", outputsTab],
    ["code", "Code", codeTab],
    ["environment", "Environment", environmentTab],
    ["lineage", "Lineage", lineageTab],
  ];
  const tabs = all.filter(([name]) => !report || !["log", "outputs", "code"].includes(name));
  const [open, , make] = tabs.find(([name]) => name === chosen("tab")) ?? tabs[0];
  const [head, body] = [html("div", {class: "run-head"}), html("div")];
  /** @type {View | null} */
  let tab = null;
  const refresh = async () => {
    const run = known.byNumber.get(number);
    if (!run) {
      fill(head, known.isWhole && emptyNote(`There is no run ${address().subject} here.`));
      return;
    }
    fill(
      head,
      html(
        "div",
        {class: "heading"},
        html("h2", {}, run.label),
        statusBadge(run.status),
        faint(dotted(`run ${number}`, timeText(run.started), durationText(run.seconds), ...run.experiments)),
        html("span", {}, marksOf(run)),
        html(
          "div",
          {class: "controls"},
          run.isUnderWay
            ? !report && cancelButton(run.build)
            : [
                copyButton("Copy apply command", `mlbuild apply ${number}`),
                run.status === "done" && copyButton("Copy reproduce command", `mlbuild reproduce ${number}`),
              ],
        ),
      ),
      html(
        "nav",
        {"aria-label": "Parts of the run"},
        tabs.map(([name, title]) =>
          html(
            "a",
            {href: linkTo(`run/${number}`, {tab: name}), "aria-current": name === open && "page"},
            title,
          ),
        ),
      ),
    );
    if (!tab) {
      tab = make(present);
      fill(body, tab.node);
    }
    await tab.refresh();
  };
  return {node: [head, body], refresh};
}
