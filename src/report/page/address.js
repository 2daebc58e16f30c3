// The part of the address after #, which holds all that the reader has chosen: `#/runs?sort=loss&runs=1-8`.

function address() {
  const [path, fields = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [view = "", subject = ""] = path.split("/");
  return {view, subject, fields: new URLSearchParams(fields)};
}

/** @param {string} name */
function chosen(name) {
  return address().fields.get(name) ?? "";
}

/**
 * A link to another view. The ticked runs go along.
 * @param {string} path
 * @param {Fields} fields
 */
function linkTo(path, fields = {}) {
  const all = query(
    Object.fromEntries(Object.entries({runs: chosen("runs"), ...fields}).filter(([, value]) => value !== "")),
  );
  return `#/${path}${all.size > 0 ? "?" : ""}${String(all).replaceAll("%2C", ",")}`;
}

/** Changes the present view, and its address. An empty value removes a field. @param {Fields} changes */
function choose(changes) {
  const {view, subject, fields} = address();
  history.replaceState(
    null,
    "",
    linkTo(subject ? `${view}/${subject}` : view, {...Object.fromEntries(fields), ...changes}),
  );
  redraw();
}

const MOST_TICKED = 1000;

/** The runs that are ticked, oldest first. */
function tickedRuns() {
  const numbers = chosen("runs")
    .split(",")
    .filter(Boolean)
    .flatMap(range => {
      const [first, last = first] = range.split("-").map(Number);
      return Array.from({length: Math.min(last - first + 1, MOST_TICKED)}, (_, index) => first + index);
    });
  return [...new Set(numbers)].flatMap(number => known.byNumber.get(number) ?? []).slice(0, MOST_TICKED);
}

/** As `1-8,12`. @param {Iterable<Run>} runs */
function runsText(runs) {
  const numbers = [...new Set([...runs].map(run => run.number))].sort((a, b) => a - b);
  return numbers
    .map((number, index) => {
      const follows = numbers[index - 1] === number - 1;
      return follows
        ? numbers[index + 1] === number + 1
          ? ""
          : `-${number}`
        : `${index > 0 ? "," : ""}${number}`;
    })
    .join("");
}

/** The ticked runs, or else the latest of the target that last reported metrics. */
function runsToCompare() {
  const ticked = tickedRuns();
  const target = known.listed.find(run => run.metrics.size > 0)?.target;
  return chosen("runs") !== ""
    ? ticked
    : sampleOf(known.listed)
        .filter(run => run.target === target)
        .slice(0, 8)
        .reverse();
}
