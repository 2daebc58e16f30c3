// Values as text.

/** The data has null for NaN and the infinities. @param {number | null | undefined} value */
function numberText(value) {
  if (value === undefined) {
    return "";
  }
  if (value === null) {
    return "NaN";
  }
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e12)) {
    return Number(value.toPrecision(3)).toExponential();
  }
  return size >= 1e4 ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(4)));
}

/** @param {ParamValue | undefined} value */
function paramText(value) {
  return typeof value === "number" && !Number.isInteger(value) && String(value).length > 8
    ? numberText(value)
    : String(value ?? "");
}

/** @param {number | null} seconds */
function durationText(seconds) {
  if (seconds === null) {
    return "";
  }
  if (seconds < 60) {
    return `${seconds.toFixed(1)}s`;
  }
  /** @param {number} number */
  const twoDigits = number => String(Math.floor(number)).padStart(2, "0");
  if (seconds < 3600) {
    return `${Math.floor(seconds / 60)}m${twoDigits(seconds % 60)}s`;
  }
  return `${Math.floor(seconds / 3600)}h${twoDigits((seconds / 60) % 60)}m`;
}

/** @param {number} bytes */
function sizeText(bytes) {
  const power = bytes < 1024 ? 0 : Math.floor(Math.log2(bytes) / 10);
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${"KMGTPE"[power - 1]}iB`;
}

/** In a report it is in UTC, so that all who get the file read the same. @param {number} milliseconds */
function timeText(milliseconds) {
  const shift = report ? 0 : new Date(milliseconds).getTimezoneOffset() * 60_000;
  return new Date(milliseconds - shift).toISOString().slice(0, 16).replace("T", " ");
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {(string | false | undefined)[]} pieces */
function dotted(...pieces) {
  return pieces.filter(Boolean).join(" · ");
}

/** @param {string} text @param {number} length */
function shortened(text, length) {
  return text.length <= length ? text : `…${text.slice(1 - length)}`;
}
