// The runs that page.cpp put in the document, and what the reader has chosen among them.

const data = JSON.parse(document.getElementById("data").textContent);

/** A number or a string as itself; anything else as its JSON text. */
function paramValue(json) {
  if (json.startsWith('"')) {
    return JSON.parse(json);
  }
  const number = Number(json);
  const exact = Number.isFinite(number) && (/[.e]/.test(json) || Number.isSafeInteger(number));
  return exact ? number : json;
}

/** The label without a matrix member's or a trial's brackets. */
function targetOf(label) {
  return label.split("[")[0];
}

for (const run of data.runs) {
  run.params = new Map(run.params.map(([name, json]) => [name, paramValue(json)]));
  run.metrics = new Map(run.metrics);
  run.facts = new Map(run.facts);
  if (run.facts.has("peak_memory")) {
    run.facts.set("peak_memory", sizeText(Number(run.facts.get("peak_memory"))));
  }
  run.curves = new Map(run.curves);
  run.target = targetOf(run.label);
}

const allRuns = data.runs.sort((a, b) => b.number - a.number);
const listedRuns = allRuns.filter(run => run.listed);
const runsByNumber = new Map(allRuns.map(run => [run.number, run]));
const presentRuns = new Map(data.present.map(([label, number]) => [label, runsByNumber.get(number)]));

const view = {
  search: "",
  target: "",
  status: "",
  experiment: "",
  sortedBy: "Run",
  ascending: false,
  page: 0,
  plotted: new Set(),
  focused: null,
  trials: {target: "", metric: "", axis: "", lowestFirst: null},
};

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) {
      groups.set(key, []);
    }
    groups.get(key).push(item);
  }
  return groups;
}

/** The first run of each label, which is the latest in a list that is newest first. */
function latestOfEach(runs) {
  return [...groupBy(runs, run => run.label).values()].map(group => group[0]);
}

/** The names in the runs' "params", "metrics" or "curves", the most common first. */
function namesIn(runs, member) {
  const groups = groupBy(runs.flatMap(run => [...run[member].keys()]), name => name);
  return [...groups.keys()].sort((a, b) => groups.get(b).length - groups.get(a).length || a.localeCompare(b));
}

/** The params that have several values among the runs of one target. */
function varyingParams(runs) {
  const groups = [...groupBy(runs, run => run.target).values()];
  return namesIn(runs, "params").filter(name =>
    groups.some(group => group.some(run => run.params.get(name) !== group[0].params.get(name))));
}

/** How many different values a param has among the runs that have it. */
function valueCount(runs, name) {
  return new Set(runs.filter(run => run.params.has(name)).map(run => run.params.get(name))).size;
}

function producersOf(run) {
  const numbers = [...run.inputs.map(input => input.producer), ...run.continues];
  return [...new Set(numbers)].map(number => runsByNumber.get(number)).filter(Boolean);
}

/** A missing value and NaN come last in both directions. */
function sortedRuns(runs, valueOf, ascending) {
  const missing = value => value === null || value === undefined;
  const compare = (a, b) => {
    if (missing(a) || missing(b)) {
      return missing(a) - missing(b);
    }
    const order = typeof a === typeof b ? (a > b) - (a < b) : (typeof a > typeof b) - (typeof a < typeof b);
    return ascending ? order : -order;
  };
  return [...runs].sort((a, b) => compare(valueOf(a), valueOf(b)));
}
