// The graph of targets, as their latest runs had it.

const NODE = {width: 248, height: 50, across: 296, down: 64, most: 400};

function pipelineNodes() {
  const groups = [...groupBy(latestOfEach(allRuns), run => run.target)].slice(0, NODE.most);
  const nodes = new Map(groups.map(([target, runs]) => [target, {target, runs, column: 0}]));
  for (const node of nodes.values()) {
    const needed = node.runs.flatMap(producersOf).map(run => nodes.get(run.target));
    node.needs = [...new Set(needed)].filter(other => other && other !== node);
  }
  return [...nodes.values()];
}

/** Runs of different ages can form a cycle, so a node is placed once, whatever it needs. */
function placeNodes(nodes) {
  const seen = new Set();
  const findColumn = node => {
    if (!seen.has(node)) {
      seen.add(node);
      node.column = Math.max(0, ...node.needs.map(other => findColumn(other) + 1));
    }
    return node.column;
  };
  const columns = [...groupBy(nodes, findColumn)].sort(([a], [b]) => a - b);
  for (const [column, members] of columns) {
    const wish = node =>
      node.needs.reduce((sum, other) => sum + (other.row ?? 0), 0) / (node.needs.length || 1);
    members.sort((a, b) => wish(a) - wish(b) || a.target.localeCompare(b.target));
    let row = -1;
    for (const node of members) {
      row = Math.max(row + 1, Math.floor(wish(node)));
      Object.assign(node, {row, x: 1 + column * NODE.across, y: 1 + row * NODE.down});
    }
  }
}

function edgeShape(from, to) {
  const [x1, y1] = [from.x + NODE.width, from.y + NODE.height / 2];
  const [x2, y2] = [to.x, to.y + NODE.height / 2];
  const bend = (NODE.across - NODE.width) / 2;
  // A long edge goes between the rows, not through the nodes in its way.
  const lane = to.y + NODE.height + (NODE.down - NODE.height) / 2;
  const curve = (x, y, endY) => `C${x + bend},${y} ${x + bend},${endY} ${x + 2 * bend},${endY}`;
  const way = to.column - from.column > 1
    ? `${curve(x1, y1, lane)} H${x2 - 2 * bend} ${curve(x2 - 2 * bend, lane, y2)}`
    : curve(x1, y1, y2);
  return svg("path", {class: "edge", d: `M${x1},${y1} ${way} H${x2}`});
}

function nodeShape(node) {
  const latest = node.runs[0];
  const status = ["running", "queued", "failed", "lost"].find(any => node.runs.some(run => run.status === any)) ??
    (node.runs.some(run => run.status === "done") ? "done" : "cancelled");
  const [metric] = [...latest.metrics].map(([name, value]) => `${shortened(name, 12)} ${numberText(value)}`);
  const members = node.runs.filter(run => run.status === status).length;
  const note = node.runs.length > 1
    ? `${members} of ${node.runs.length} ${status}`
    : dotted(status, durationText(latest.seconds), metric);
  const onclick = () => {
    Object.assign(view, {target: latest.listed ? node.target : "", page: 0});
    drawRuns();
    focusRun(latest);
  };
  return svg("g", {class: `node ${status}`, transform: `translate(${node.x} ${node.y})`, onclick},
    svg("title", {}, node.target),
    svg("rect", {width: NODE.width, height: NODE.height, rx: 8}),
    svg("text", {class: "name", x: 12, y: 21}, shortened(node.target, 27)),
    svg("text", {x: 12, y: 38}, note));
}

function drawPipeline() {
  const nodes = pipelineNodes();
  placeNodes(nodes);
  const width = Math.max(...nodes.map(node => node.x)) + NODE.width + 1;
  const height = Math.max(...nodes.map(node => node.y)) + NODE.down;
  const which = nodes.length === NODE.most ? `the ${NODE.most} targets that ran last` : "each target";
  const style = `width: 100%; max-width: ${width}px; min-width: ${width * 0.75}px`;
  fillSection("pipeline",
    heading("Pipeline", `${which}, by the latest run`),
    html("div", {class: "scroll"}, svg("svg", {viewBox: `0 0 ${width} ${height}`, style},
      nodes.map(node => node.needs.map(other => edgeShape(other, node))),
      nodes.map(nodeShape))));
}
