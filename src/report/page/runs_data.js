// The runs that the page knows, newest first.

/** @typedef {string | number} ParamValue */

class Run {
  /** @type {Map<string, ParamValue>} */
  params = NO_VALUES;
  /** @type {Map<string, number | null>} A value that is not finite is null. */
  metrics = NO_VALUES;
  /** @type {number[]} */
  producers = [];
  /** @type {Map<string, ParamValue> | null} */
  #allParams = null;

  /**
   * @param {Table} table
   * @param {number} at
   */
  constructor({runs, texts}, at) {
    this.number = runs[at];
    this.label = texts[runs[at + 1]];
    this.target = targetOf(this.label);
    this.status = texts[runs[at + 2]];
    this.experiment = texts[runs[at + 3]];
    this.build = runs[at + 4];
    this.started = runs[at + 5];
    /** @type {number | null} */
    this.recordedSeconds = runs[at + 6];
    /** @type {number | null} How far it has got, while it runs. */
    this.step = runs[at + 7];
    this.user = texts[runs[at + 8]];
  }

  get isUnderWay() {
    return this.status === "running" || this.status === "queued";
  }

  get seconds() {
    return this.status === "running" ? (known.now - this.started) / 1000 : this.recordedSeconds;
  }

  get tags() {
    return known.tags.get(this.number) ?? [];
  }

  get note() {
    return known.notes.get(this.number) ?? "";
  }

  /** Its own, and those for which it was a hit. */
  get experiments() {
    return [this.experiment, ...(known.hits.get(this.number) ?? [])].filter(Boolean);
  }

  /** With those of the runs upstream. One that disagrees with a nearer one is called LABEL.NAME. */
  get allParams() {
    if (this.producers.length === 0) {
      return this.params;
    }
    if (this.#allParams) {
      return this.#allParams;
    }
    const all = new Map(this.params);
    for (const members of groupBy(this.upstream(), run => run.target).values()) {
      for (const name of members[0].params.keys()) {
        const values = [...new Set(members.map(run => run.params.get(name) ?? ""))];
        const value = values.length === 1 ? values[0] : `[${values.join(", ")}]`;
        all.set((all.get(name) ?? value) === value ? name : `${members[0].target}.${name}`, value);
      }
    }
    this.#allParams = known.isWhole ? all : null;
    return all;
  }

  /** The runs that it came from, the nearest first. */
  upstream(most = 200) {
    /** @type {Set<Run>} */
    const found = new Set([this]);
    for (const run of found) {
      for (const number of found.size > most ? [] : run.producers) {
        found.add(known.byNumber.get(number) ?? this);
      }
    }
    return [...found].slice(1);
  }
}

/** @type {Map<string, any>} Shared by the runs that have none. */
const NO_VALUES = new Map();

const known = {
  /** @type {Map<number, Run>} */
  byNumber: new Map(),
  /** @type {Run[]} */
  listed: [],
  /** @type {Map<number, string[]>} */
  tags: new Map(),
  /** @type {Map<number, string>} */
  notes: new Map(),
  /** @type {Map<number, string[]>} */
  hits: new Map(),
  last: 0,
  now: 0,
  isWhole: false,
};

/** The label without a matrix member's or a trial's brackets. @param {string} label */
function targetOf(label) {
  const bracket = label.indexOf("[");
  return bracket < 0 ? label : label.slice(0, bracket);
}

/** A number or a string as itself; anything else as its JSON text. @param {string} json */
function paramValue(json) {
  if (json.startsWith('"')) {
    return /** @type {string} */ (JSON.parse(json));
  }
  const number = Number(json);
  const exact = Number.isFinite(number) && (/[.e]/i.test(json) || Number.isSafeInteger(number));
  return exact ? number : json;
}

/**
 * @template Item, Key
 * @param {Iterable<Item>} items
 * @param {(item: Item) => Key} keyOf
 */
function groupBy(items, keyOf) {
  /** @type {Map<Key, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    (groups.get(key) ?? groups.set(key, []).get(key))?.push(item);
  }
  return groups;
}

/** @param {number} first @param {number} last */
async function loadRange(first, last) {
  const table = await source.table(first, last);
  const {runs, params, metrics, producers, texts} = table;
  for (let number = first; number <= last; ++number) {
    known.byNumber.delete(number);
  }
  for (let at = 0; at < runs.length; at += 9) {
    known.byNumber.set(runs[at], new Run(table, at));
  }
  /** @type {ParamValue[]} */
  const values = new Array(texts.length);
  for (let at = 0; at < params.length; at += 3) {
    const run = known.byNumber.get(params[at]);
    if (run) {
      values[params[at + 2]] ??= paramValue(texts[params[at + 2]]);
      run.params = (run.params === NO_VALUES ? new Map() : run.params).set(
        texts[params[at + 1]],
        values[params[at + 2]],
      );
    }
  }
  for (let at = 0; at < metrics.length; at += 3) {
    const run = known.byNumber.get(metrics[at]);
    if (run) {
      run.metrics = (run.metrics === NO_VALUES ? new Map() : run.metrics).set(
        texts[metrics[at + 1]],
        metrics[at + 2],
      );
    }
  }
  for (let at = 0; at < producers.length; at += 2) {
    known.byNumber.get(producers[at])?.producers.push(producers[at + 1]);
  }
}

function listRuns() {
  const numbers = report ? Float64Array.from(report.listed) : Float64Array.from(known.byNumber.keys());
  known.listed = Array.from(
    numbers.sort().reverse(),
    number => /** @type {Run} */ (known.byNumber.get(number)),
  );
}

async function loadMarks() {
  const marks = await source.marks();
  /** @param {[number, string][]} pairs */
  const byRun = pairs =>
    new Map([...groupBy(pairs, pair => pair[0])].map(([run, own]) => [run, own.map(pair => pair[1])]));
  Object.assign(known, {tags: byRun(marks.tags), notes: new Map(marks.notes), hits: byRun(marks.hits)});
}

/**
 * Loads the new runs, and again those that had not ended. Of very many, the latest come first.
 * @param {number} last
 * @param {() => void} onLatest
 */
async function loadRuns(last, onLatest) {
  const [few, many] = [500, 12_500];
  const open = known.listed.filter(run => run.isUnderWay).map(run => run.number);
  const first = Math.min(known.last + 1, ...open.filter(number => number > last - few));
  const split = Math.max(first, last - few + 1);
  const earlier = open.filter(number => number < first).map(number => loadRange(number, number));
  const latest = last > 0 ? [loadMarks(), split <= last && loadRange(split, last)] : [];
  for (let end = split - 1; end >= first; end -= many) {
    earlier.push(loadRange(Math.max(first, end - many + 1), end));
  }
  await Promise.all(latest);
  if (split > first) {
    known.isWhole = false;
    listRuns();
    onLatest();
  }
  await Promise.all(earlier);
  listRuns();
  Object.assign(known, {last, isWhole: true});
}

function hasSeveralUsers() {
  return known.listed.some(run => run.user !== known.listed[0].user);
}

/** Of many runs, the latest stand for all in the choice of columns. @param {Run[]} runs */
function sampleOf(runs) {
  return runs.slice(0, 3000);
}

/**
 * The names that the runs have there, the most common first.
 * @param {Run[]} runs
 * @param {(run: Run) => Map<string, unknown>} valuesOf
 */
function namesIn(runs, valuesOf) {
  const groups = [
    ...groupBy(
      sampleOf(runs).flatMap(run => [...valuesOf(run).keys()]),
      name => name,
    ),
  ];
  return groups.sort((a, b) => b[1].length - a[1].length || a[0].localeCompare(b[0])).map(([name]) => name);
}

/** The params that have several values among the runs of one target. @param {Run[]} runs */
function varyingParams(runs) {
  const groups = [...groupBy(sampleOf(runs), run => run.target).values()];
  return namesIn(runs, run => run.allParams).filter(name =>
    groups.some(group => group.some(run => run.allParams.get(name) !== group[0].allParams.get(name))),
  );
}

/**
 * A missing value and NaN come last in both directions.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => ParamValue | null | undefined} valueFor
 * @param {boolean} ascending
 */
function sortedBy(items, valueFor, ascending) {
  const keyed = items.map(item => ({item, value: valueFor(item) ?? ""}));
  const sign = ascending ? 1 : -1;
  keyed.sort(
    ({value: a}, {value: b}) =>
      Number(a === "") - Number(b === "") ||
      sign * (typeof a === typeof b ? Number(a > b) - Number(a < b) : typeof a > typeof b ? 1 : -1),
  );
  return keyed.map(entry => entry.item);
}
