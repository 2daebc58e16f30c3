// A run's log. Only the lines in view are fetched and drawn.

// Browsers limit an element's height, so in a very long log a pixel of scrolling is more than a pixel of text.
const LOG = {lineHeight: 18, tallest: 8_000_000};

/** @param {string} line @param {string} wanted */
function withMarks(line, wanted) {
  const parts = wanted ? line.split(new RegExp(`(${wanted.replace(/[^\w\s]/g, "\\$&")})`, "i")) : [line];
  return parts.map((part, index) => (index % 2 ? html("mark", {}, part) : part));
}

/** @param {() => Run} present @returns {View} */
function logTab(present) {
  const [lines, position] = [html("div", {class: "lines"}), faint()];
  const spacer = html("div", {}, lines);
  const box = html("div", {class: "log", tabindex: 0, role: "log", "aria-label": "Log"}, spacer);
  const state = {
    total: 0,
    follows: chosen("line") === "",
    found: "",
    foundIn: 0,
    matches: /** @type {number[]} */ ([]),
    goal: -1,
  };
  const rows = () => Math.floor(box.clientHeight / LOG.lineHeight);
  const room = () => box.scrollHeight - box.clientHeight;
  const lastFirst = () => Math.max(0, state.total - rows());
  let placedAt = 0;
  /** @param {number} first */
  const scrollToLine = first => {
    box.scrollTop = (first / (lastFirst() || 1)) * room();
    placedAt = box.scrollTop;
  };
  const draw = oneAtATime(async () => {
    const first = state.follows
      ? -1
      : state.goal >= 0
        ? state.goal
        : Math.round((box.scrollTop / (room() || 1)) * lastFirst());
    /** @type {{total: number, first: number, lines: string[]}} */
    const shown = await ask("log", {run: present().number, first, count: rows()});
    state.total = shown.total;
    spacer.style.height = `${Math.min(shown.total * LOG.lineHeight, LOG.tallest)}px`;
    if (state.follows || state.goal >= 0) {
      scrollToLine(shown.first);
    }
    const style = `width: ${String(shown.total).length}ch`;
    fill(
      lines,
      shown.total === 0
        ? faint(
            present().isUnderWay
              ? "It has printed nothing yet."
              : "It printed nothing, or its log is no longer kept.",
          )
        : shown.lines.map((line, index) =>
            html(
              "div",
              {class: String(shown.first + index + 1) === chosen("line") && "current"},
              html("span", {class: "number", style}, String(shown.first + index + 1)),
              withMarks(line, chosen("find")),
            ),
          ),
    );
    const count = state.matches.length >= 10_000 ? "over 10,000" : state.matches.length.toLocaleString("en");
    const at = state.matches.indexOf(Number(chosen("line")) - 1);
    fill(
      position,
      dotted(
        counted(shown.total, "line"),
        state.found !== "" && `${at >= 0 ? `${at + 1} of ` : ""}${count} found`,
      ),
    );
  });
  /** @param {number} line */
  const goTo = line => {
    Object.assign(state, {follows: false, goal: Math.max(0, line - 5)});
    choose({line: line + 1});
  };
  /** @param {number} direction */
  const next = direction => {
    const line = Number(chosen("line")) - 1;
    const match =
      direction > 0
        ? (state.matches.find(other => other > line) ?? state.matches[0])
        : (state.matches.findLast(other => other < line) ?? state.matches.at(-1));
    return match !== undefined && goTo(match);
  };
  box.addEventListener("scroll", () => {
    if (Math.abs(box.scrollTop - placedAt) >= 1) {
      Object.assign(state, {follows: box.scrollTop >= room() - 2, goal: -1});
      placedAt = -1;
      draw();
    }
  });
  state.goal = state.follows ? -1 : Math.max(0, Number(chosen("line")) - 6);
  const refresh = async () => {
    const find = chosen("find");
    if (find !== state.found || (find && state.total > state.foundIn * 1.01)) {
      const isNew = find !== state.found;
      Object.assign(state, {
        found: find,
        foundIn: state.total,
        matches: find ? await ask("log", {run: present().number, find}) : [],
      });
      if (isNew && chosen("line") === "") {
        next(1);
      }
    }
    await draw();
  };
  const search = searchBox("Search the log", "Search", "find", {line: ""});
  search.addEventListener("keydown", event => event.key === "Enter" && next(event.shiftKey ? -1 : 1));
  const toEnd = () => {
    Object.assign(state, {follows: true, goal: -1});
    choose({line: ""});
  };
  return {
    node: html(
      "section",
      {},
      heading(
        "Log",
        position,
        search,
        html("button", {"aria-label": "Previous match", onclick: () => next(-1)}, "↑"),
        html("button", {"aria-label": "Next match", onclick: () => next(1)}, "↓"),
        html("button", {onclick: toEnd}, "Follow the end"),
      ),
      box,
    ),
    refresh,
  };
}
