// The graph of targets, and the builds that run or wait.

/**
 * @typedef {{status: string, reasons: string[], error?: string, metrics: Record<string, number>}} Planned
 * @typedef {{error?: string, place?: string, hint?: string}} Fault
 * @typedef {{graph: Fault & {targets: Record<string, {dependencies: string[]}>},
 *   plan: Fault & {targets: Record<string, Planned>}}} Pipeline
 * @typedef {{build: number, status: string, since: string, command: string}} Build
 * @typedef {{target: string, needs: Set<string>, planned: Planned[], runs: Run[], column: number,
 *   row: number, x: number, y: number}} GraphNode
 */

const NODE = {width: 232, height: 62, across: 276, down: 78, most: 400};

/** Without declarations, as in a report, the latest runs say what reads what. @param {Pipeline | null} pipeline */
function pipelineNodes(pipeline) {
  const runs = groupBy(
    sampleOf(report ? [...known.byNumber.values()].reverse() : known.listed),
    run => run.target,
  );
  /** @type {Map<string, GraphNode>} */
  const nodes = new Map();
  /** @param {string} label @param {string[]} needs */
  const add = (label, needs) => {
    const target = targetOf(label);
    const node = nodes.get(target) ?? {
      target,
      needs: new Set(),
      planned: [],
      runs: runs.get(target) ?? [],
      column: 0,
      row: 0,
      x: 0,
      y: 0,
    };
    node.needs = new Set([...node.needs, ...needs.map(targetOf).filter(other => other !== target)]);
    node.planned.push(...[pipeline?.plan.targets[label] ?? []].flat());
    nodes.set(target, node);
  };
  for (const [label, {dependencies}] of Object.entries(pipeline?.graph.targets ?? {})) {
    add(label, dependencies);
  }
  for (const [target, [latest]] of nodes.size > 0 ? [] : runs) {
    add(
      target,
      latest.producers.flatMap(number => known.byNumber.get(number)?.label ?? []),
    );
  }
  return nodes;
}

/** Runs of different ages can form a cycle, so a node is placed once, whatever it needs. @param {Map<string, GraphNode>} nodes */
function placeNodes(nodes) {
  const seen = new Set();
  /** @param {GraphNode} node */
  const needsOf = node => [...node.needs].flatMap(target => nodes.get(target) ?? []);
  /** @param {GraphNode} node @returns {number} */
  const findColumn = node => {
    if (!seen.has(node)) {
      seen.add(node);
      node.column = Math.max(0, ...needsOf(node).map(other => findColumn(other) + 1));
    }
    return node.column;
  };
  /** @param {GraphNode} node */
  const wish = node => needsOf(node).reduce((sum, other) => sum + other.row, 0) / (node.needs.size || 1);
  for (const [column, members] of [...groupBy(nodes.values(), findColumn)].sort(([a], [b]) => a - b)) {
    let row = -1;
    for (const node of members.sort((a, b) => wish(a) - wish(b) || a.target.localeCompare(b.target))) {
      row = Math.max(row + 1, Math.floor(wish(node)));
      Object.assign(node, {row, x: 2 + column * NODE.across, y: 2 + row * NODE.down});
    }
  }
}

/** @param {GraphNode} from @param {GraphNode} to */
function edgeShape(from, to) {
  const [x1, y1] = [from.x + NODE.width, from.y + NODE.height / 2];
  const [x2, y2] = [to.x, to.y + NODE.height / 2];
  const bend = (NODE.across - NODE.width) / 2;
  // A long edge goes between the rows, not through the nodes in its way.
  const lane = to.y + NODE.height + (NODE.down - NODE.height) / 2;
  /** @param {number} x @param {number} y @param {number} endY */
  const curve = (x, y, endY) => `C${x + bend},${y} ${x + bend},${endY} ${x + 2 * bend},${endY}`;
  const way =
    to.column - from.column > 1
      ? `${curve(x1, y1, lane)} H${x2 - 2 * bend} ${curve(x2 - 2 * bend, lane, y2)}`
      : curve(x1, y1, y2);
  return svg("path", {class: "edge", d: `M${x1},${y1} ${way} H${x2}`});
}

/** @param {Run} run @param {number} most */
function metricsText(run, most) {
  return dotted(
    ...[...run.metrics].slice(0, most).map(([name, value]) => `${shortened(name, 18)} ${numberText(value)}`),
  );
}

/** How far a run has got, judged by how long its target last took. @param {Run} run */
function progressOf(run) {
  const usual = sampleOf(known.listed).find(
    other => other.target === run.target && other.status === "done",
  )?.seconds;
  const share = usual ? (run.seconds ?? 0) / usual : 1;
  const time = durationText(run.seconds) + (usual && share < 1 ? ` of about ${durationText(usual)}` : "");
  return {
    time,
    step: run.step === null ? "" : `step ${run.step.toLocaleString("en")}`,
    share: share < 1 ? share : null,
  };
}

/** @param {GraphNode} node @param {Map<string, GraphNode>} nodes @returns {{status: string, text: string, detail: string}} */
function nodeState(node, nodes) {
  const active = node.runs.filter(run => run.isUnderWay);
  const [latest] = node.runs;
  if (active.length > 0) {
    const text = active.length > 1 ? counted(active.length, "run") : progressOf(active[0]).time;
    return {
      status: active[0].status,
      text,
      detail: dotted(progressOf(active[0]).step, metricsText(active[0], 1)),
    };
  }
  const stale = node.planned.find(member => member.status !== "cached");
  if (stale) {
    const awaited = [...node.needs].find(target => nodes.get(target)?.runs.some(run => run.isUnderWay));
    const status = awaited
      ? "waiting"
      : stale.status === "failed" || latest?.status === "failed"
        ? "failed"
        : "stale";
    return {status, text: "", detail: awaited ? `for ${awaited}` : (stale.error ?? stale.reasons.join("; "))};
  }
  if (node.planned.length > 0) {
    const [[name, value] = []] = node.planned.length === 1 ? Object.entries(node.planned[0].metrics) : [];
    return {
      status: "cached",
      text: node.planned.length > 1 ? counted(node.planned.length, "member") : "",
      detail: name ? `${name} ${numberText(value)}` : "",
    };
  }
  return latest
    ? {status: latest.status, text: durationText(latest.seconds), detail: metricsText(latest, 1)}
    : {status: "idle", text: "", detail: "built only when it is asked for"};
}

/** @param {GraphNode} node @param {Map<string, GraphNode>} nodes */
function nodeShape(node, nodes) {
  const {status, text, detail} = nodeState(node, nodes);
  const active = node.runs.filter(run => run.status === "running");
  const href =
    active.length === 1
      ? linkTo(`run/${active[0].number}`, {tab: "log"})
      : linkTo("runs", {target: node.target});
  return svg(
    "a",
    {class: `node ${status}`, href, transform: `translate(${node.x} ${node.y})`},
    svg("title", {}, dotted(node.target, detail)),
    svg("rect", {width: NODE.width, height: NODE.height, rx: 8}),
    active.length > 0 &&
      svg("rect", {
        class: "progress",
        x: 6,
        y: NODE.height - 4,
        height: 3,
        width: (NODE.width - 12) * (progressOf(active[0]).share ?? 0),
      }),
    svg("text", {class: "name", x: 12, y: 19}, shortened(node.target, 25)),
    svg("text", {class: "state", x: 12, y: 35}, dotted(status, text)),
    svg("text", {x: 12, y: 51}, detail.length > 35 ? `${detail.slice(0, 34)}…` : detail),
  );
}

/** @param {Map<string, GraphNode>} all */
function graphPicture(all) {
  const nodes = new Map([...all].slice(0, NODE.most));
  placeNodes(nodes);
  const placed = [...nodes.values()];
  const width = Math.max(...placed.map(node => node.x)) + NODE.width + 2;
  const height = Math.max(...placed.map(node => node.y)) + NODE.down;
  const style = `width: 100%; max-width: ${width}px; min-width: ${width * 0.8}px`;
  return html(
    "div",
    {class: "scroll graph"},
    svg(
      "svg",
      {viewBox: `0 0 ${width} ${height}`, style},
      placed.map(node =>
        [...node.needs].flatMap(target => nodes.get(target) ?? []).map(other => edgeShape(other, node)),
      ),
      placed.map(node => nodeShape(node, nodes)),
    ),
  );
}

/** @param {Map<string, GraphNode>} nodes */
function staleList(nodes) {
  const stale = [...nodes.values()]
    .filter(node => node.planned.some(member => member.status !== "cached"))
    .sort((a, b) => a.column - b.column);
  /** @param {GraphNode} node */
  const reasons = node =>
    [...new Set(node.planned.flatMap(member => member.error ?? member.reasons))].slice(0, 8);
  return (
    stale.length > 0 && [
      heading("Stale", "what the next build would run, and why"),
      html(
        "dl",
        {},
        stale.slice(0, NODE.most).map(node => [
          html("dt", {}, node.target),
          html(
            "dd",
            {},
            reasons(node).map(reason => html("div", {}, reason)),
          ),
        ]),
      ),
    ]
  );
}

/** @param {Build[]} builds */
function buildList(builds) {
  const most = 20;
  const active = groupBy(
    known.listed.filter(run => run.isUnderWay),
    run => run.build,
  );
  /** @param {Run} run */
  const step = run =>
    html(
      "div",
      {class: "running-step"},
      html("a", {href: linkTo(`run/${run.number}`, {tab: "log"})}, run.label),
      html("progress", {
        value: progressOf(run).share?.toFixed(2) ?? false,
        "aria-label": `Progress of run ${run.number}`,
      }),
      faint(
        dotted(
          run.status === "queued" ? "queued" : progressOf(run).time,
          progressOf(run).step,
          metricsText(run, 3),
        ),
      ),
    );
  /** @param {Build} build */
  const entry = build =>
    html(
      "div",
      {class: "build"},
      html(
        "div",
        {class: "heading"},
        statusBadge(build.status),
        html("b", {}, `Build ${build.build}`),
        html("code", {}, build.command),
        html(
          "div",
          {class: "controls"},
          build.status === "lost" && copyButton("Copy resume command", `mlbuild resume ${build.build}`),
          cancelButton(build.build),
        ),
      ),
      active.get(build.build)?.map(step),
    );
  return (
    builds.length > 0 && [
      heading(
        "Builds",
        builds.length > most ? `the first ${most} of ${builds.length}` : "in the order of their turns",
      ),
      builds.slice(0, most).map(entry),
    ]
  );
}

/** @returns {View} */
function pipelineView() {
  const [graph, builds, stale] = [html("section"), html("section"), html("section")];
  const cost = costSection();
  /** @type {Pipeline | null} */
  let pipeline = null;
  let asked = {at: 0, stamp: ""};
  const draw = () => {
    const nodes = pipelineNodes(pipeline);
    const fault = pipeline?.graph.error ? pipeline.graph : pipeline?.plan;
    fill(
      graph,
      heading(
        "Pipeline",
        nodes.size > NODE.most
          ? `${NODE.most} of ${nodes.size} targets`
          : (report || pipeline?.graph.error) && "each target, by its latest run",
      ),
      fault?.error && html("p", {class: "problem"}, dotted(fault.place, fault.error, fault.hint)),
      nodes.size > 0
        ? graphPicture(nodes)
        : pipeline &&
            !fault?.error &&
            emptyNote(
              "This workspace has no targets yet. Run your first command through mlbuild, and it appears here:",
              "mlbuild add train -- python train.py --lr 0.1",
            ),
    );
    fill(stale, staleList(nodes));
  };
  const askServer = oneAtATime(async () => {
    asked = {at: known.now, stamp: shell.state?.stamp ?? ""};
    pipeline = await ask("pipeline");
    draw();
  });
  /** @type {(key: string, load: () => Promise<{builds: Build[]}>) => Promise<{builds: Build[]}>} */
  const lastBuilds = lastAnswer();
  const refresh = async () => {
    draw();
    cost.refresh();
    if (!report) {
      if (known.now > asked.at + 1000 || asked.stamp !== shell.state?.stamp) {
        askServer();
      }
      fill(builds, buildList((await lastBuilds(JSON.stringify(asked), () => ask("builds"))).builds));
    }
  };
  return {node: [graph, builds, stale, cost.node], refresh, isTimed: true};
}
