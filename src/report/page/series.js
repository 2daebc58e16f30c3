// From the curves that the server gives to those that are drawn.

/**
 * Reads a value off a line through points, and goes on level beyond its ends.
 * @param {number[]} points Flat, and sorted by their first number.
 * @param {number} stride
 * @param {[number, number]} columns Where in a point the wanted number is found, and where the answer.
 * @param {number} wanted
 */
function interpolate(points, stride, [from, to], wanted) {
  let [low, high] = [0, points.length / stride - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    [low, high] = points[middle * stride + from] <= wanted ? [middle, high] : [low, middle];
  }
  const [a, b] = [low * stride, high * stride];
  const share = Math.min(
    1,
    Math.max(0, (wanted - points[a + from]) / (points[b + from] - points[a + from]) || 0),
  );
  return points[a + to] + share * (points[b + to] - points[a + to]);
}

/** Steps and their seconds. Between the times that were seen, steps are taken to be equally long. @param {Curve} curve */
function timesOf({run, times, last}) {
  const rising = [0, 0];
  const end = [last, known.byNumber.get(run)?.seconds ?? 0];
  for (const [step, seconds] of [
    ...times.flatMap((step, at) => (at % 2 ? [] : [[step, times[at + 1]]])),
    end,
  ]) {
    if (step > rising[rising.length - 2] && seconds > rising[rising.length - 1]) {
      rising.push(step, seconds);
    }
  }
  // A program takes some time to start, so its first steps are as long as the next ones.
  if (rising.length >= 6) {
    rising[1] = Math.max(0, rising[3] - (rising[2] * (rising[5] - rising[3])) / (rising[4] - rising[2]));
  }
  return rising;
}

/** @param {Curve} curve @returns {Curve} */
function overTime(curve) {
  const times = timesOf(curve);
  /** @param {number} step */
  const secondsAt = step => interpolate(times, 2, [0, 1], step);
  return {
    ...curve,
    broken: curve.broken === null ? null : secondsAt(curve.broken),
    buckets: curve.buckets.map((value, at) => (at % 4 ? value : secondsAt(value))),
  };
}

/** An exponential moving average of the means, without its bias toward the start. @param {number[]} buckets @param {number} weight */
function smoothed(buckets, weight) {
  let [sum, total] = [0, 0];
  return weight === 0
    ? buckets
    : buckets.map((value, at) => {
        if (at % 4 !== 3) {
          return value;
        }
        [sum, total] = [sum * weight + value, total * weight + 1];
        return sum / total;
      });
}

/**
 * The mean of the members that reach each step, with the lowest and highest of their values.
 * @param {number[][]} members
 * @param {boolean} ofMeans Whether the members' own lowest and highest values are left out.
 */
function meanWithBand(members, ofMeans) {
  const longest = members.reduce((a, b) => (b[b.length - 4] > a[a.length - 4] ? b : a));
  const band = longest.map((value, at) => [value, Infinity, -Infinity, 0][at % 4]);
  /** @param {number} at @param {number} low @param {number} high */
  const widen = (at, low, high) =>
    band.splice(at + 1, 2, Math.min(band[at + 1], low), Math.max(band[at + 2], high));
  for (let at = 0; at < band.length; at += 4) {
    const reaching = members.filter(
      own => own[own.length - 4] >= (band[at] + (band[at - 4] ?? band[at])) / 2,
    );
    const values = reaching.map(own => interpolate(own, 4, [0, 3], band[at]));
    band[at + 3] = values.reduce((a, b) => a + b, 0) / values.length;
    widen(at, Math.min(...values), Math.max(...values));
  }
  for (const own of ofMeans ? [] : members) {
    for (let [from, at] = [0, 0]; from < own.length; from += 4) {
      while (at + 4 < band.length && band[at + 4] - own[from] < own[from] - band[at]) {
        at += 4;
      }
      widen(at, own[from + 1], own[from + 2]);
    }
  }
  return band;
}
