// Where the data comes from: a server, or the document itself. src/ui/api.cpp and page.cpp write it.

/**
 * @typedef {{title: string, now: number, last: number, lineage: string, stamp: string}} State
 * @typedef {{runs: number[], params: number[], metrics: number[], producers: number[], texts: string[]}} Table
 * @typedef {{tags: [number, string][], notes: [number, string][], hits: [number, string][]}} Marks
 * @typedef {{versions: [number, number][], seeds: number[][]}} Contrasts
 * @typedef {{target: string, runs: number, seconds: number, cpu: number, gpu: number, money: number}} Cost
 * @typedef {{name: string, size: number, digest: string, origin?: string, producer?: number}} NamedFile
 * @typedef {{classes: string[], counts: number[][]}} Confusion
 * @typedef {{id: string, error: string, who: string, commit: string, branch: string, dirty: boolean,
 *   reasons: string[], continues: number[], command: string, variables: [string, string][],
 *   facts: [string, string][], usage: [string, number, number][], confusion: Confusion | null,
 *   sources: NamedFile[], moreSources: number, inputs: NamedFile[], outputs: NamedFile[]}} Details
 * @typedef {{name: string, version: number, aliases: string[], label: string, run: number,
 *   registered: string, by: string}} Model
 * @typedef {{target: string, text: string, value: string, passes: boolean}} Gate
 * @typedef {{file: number, path: string, size: number, isImage: boolean}} ListedFile
 * @typedef {{files: ListedFile[], total: number}} ListedFiles
 * @typedef {{text?: string, rows?: string[][], isWhole: boolean}} Preview
 * @typedef {{step: number, file: number, logged?: number}} Frame
 * @typedef {{name: string, frames: Frame[]}} ImageSeries
 * @typedef {Record<string, string | number>} Fields
 */

/**
 * `buckets` has a step, the lowest, the highest and the mean value for each pixel. `times` has steps and their
 * seconds. `broken` is the first step whose value is not finite.
 * @typedef {{run: number, last: number, broken: number | null, buckets: number[], times: number[]}} Curve
 */

/**
 * @typedef {{title: string, made: number, abridged: boolean, listed: number[], table: Table, marks: Marks,
 *   contrasts: Contrasts, cost: Cost[], models: Model[], curves: [string, Curve][],
 *   packages: [string, string][][], details: Record<number, Details & {packageList: number}>}} ReportData
 */

/** @type {ReportData | null} */
const report = JSON.parse(document.getElementById("data")?.textContent ?? "null");

/** @param {Fields} fields */
function query(fields) {
  return new URLSearchParams(Object.entries(fields).map(([name, value]) => [name, String(value)]));
}

/**
 * Asks the server. Only the live page may call it. Throws the server's error.
 * @param {string} name
 * @param {Fields} fields
 * @param {"GET" | "POST"} method
 */
async function ask(name, fields = {}, method = "GET") {
  const response = await (method === "GET"
    ? fetch(`${name}?${query(fields)}`)
    : fetch(name, {method, body: query(fields)}));
  const answer = await response.json();
  if (answer.ok === false) {
    throw new Error([answer.error, answer.hint].filter(Boolean).join("; "));
  }
  return answer;
}

/** What both a report and the live page can answer. */
const source = {
  /** @type {() => Promise<State>} */
  state: async () =>
    report ? {title: report.title, now: report.made, last: 1, lineage: "", stamp: "report"} : ask("state"),
  /** @type {(first: number, last: number) => Promise<Table>} */
  table: async (first, last) => report?.table ?? ask("table", {first, last}),
  /** @type {() => Promise<Marks>} */
  marks: async () => report?.marks ?? ask("marks"),
  /** @type {(runs: number[]) => Promise<Contrasts>} */
  contrasts: async runs => report?.contrasts ?? ask("contrasts", {runs: runs.join()}),
  /** @type {() => Promise<Cost[]>} */
  cost: async () => report?.cost ?? ask("cost"),
  /** @type {() => Promise<Model[]>} */
  models: async () => report?.models ?? ask("models"),
  /** @type {(run: number) => Promise<Details>} */
  details: async run => report?.details[run] ?? ask("details", {run}),
  /** @type {(run: number) => Promise<[string, string][]>} */
  packages: async run => report?.packages[report.details[run].packageList] ?? ask("packages", {run}),
  /** @type {(runs: number[]) => Promise<string[]>} */
  curveNames: async runs =>
    report
      ? [
          ...new Set(report.curves.filter(([, curve]) => runs.includes(curve.run)).map(([name]) => name)),
        ].sort()
      : ask("curve-names", {runs: runs.join()}),
  /** @type {(runs: number[], metric: string, shown: Fields) => Promise<Curve[]>} */
  curves: async (runs, metric, shown) =>
    report
      ? report.curves
          .filter(([name, curve]) => name === metric && runs.includes(curve.run))
          .map(([, curve]) => curve)
      : ask("curves", {runs: runs.join(), metric, ...shown}),
};
