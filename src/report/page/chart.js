// A chart of curves, on a canvas.

/**
 * `buckets` are as a Curve's. With `isBand` the lowest and highest values are joined into an area.
 * @typedef {{name: string, colour: number, buckets: number[], isBand?: boolean, broken?: number | null}} Series
 * @typedef {{isTime?: boolean, isLog?: boolean, isSmoothed?: boolean, fromZero?: boolean, range?: number[] | null}} ChartOptions
 */

const CHART = {left: 52, right: 12, top: 8, bottom: 22, colours: 10};

/** @param {number} index */
function seriesColour(index) {
  return `var(--series${index % CHART.colours})`;
}

/** Round numbers between two bounds. @param {number} low @param {number} high @param {number} count */
function ticksBetween(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find(factor => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from(
    {length: Math.min(20, Math.floor(high / step) - first + 1) || 0},
    (_, index) => (first + index) * step,
  );
}

/** With as many digits as tell it from its neighbours. @param {number} value @param {number[]} ticks */
function tickText(value, ticks) {
  const size = Math.abs(value);
  const unit = size >= 1e6 && size < 1e12 ? 1e6 : size >= 1e4 && size < 1e6 ? 1e3 : 1;
  const digits = Math.min(
    12,
    Math.max(3, Math.ceil(Math.log10(size / Math.abs(ticks[1] - ticks[0]))) + 1) || 3,
  );
  const rounded = Number((value / unit).toPrecision(digits));
  return size !== 0 && (size < 1e-3 || size >= 1e12)
    ? rounded.toExponential()
    : rounded + (unit === 1 ? "" : unit === 1e3 ? "k" : "M");
}

/** A scale from values to pixels. @param {number[]} bounds @param {number[]} pixels @param {boolean} isLog */
function scaleOf([low, high], [start, end], isLog = false) {
  const warp = isLog ? Math.log10 : (/** @type {number} */ value) => value;
  const slack = low === high ? Math.abs(warp(low)) / 20 || 1 : 0;
  const [from, to] = [warp(low) - slack, warp(high) + slack];
  const ratio = (end - start) / (to - from);
  /** @param {number} count */
  const ticks = count =>
    isLog && to - from >= 2
      ? ticksBetween(from, to, Math.min(count, to - from)).map(power => 10 ** power)
      : isLog
        ? ticksBetween(10 ** from, 10 ** to, count)
        : ticksBetween(from, to, count);
  return {
    at: (/** @type {number} */ value) => start + (warp(isLog ? Math.max(value, low) : value) - from) * ratio,
    valueAt: (/** @type {number} */ pixel) => from + (pixel - start) / ratio,
    ticks,
  };
}

class Chart {
  /** @type {Series[]} */
  #series = [];
  /** @type {ChartOptions} */
  #options = {};
  #x = scaleOf([0, 1], [0, 1]);
  #y = scaleOf([0, 1], [0, 1]);
  #canvas = html("canvas", {role: "img", tabindex: 0});
  #tip = html("div", {class: "tip", hidden: true});
  #dot = html("div", {class: "dot", hidden: true});
  #band = html("div", {class: "selection", hidden: true});
  #drawnWidth = 0;

  /**
   * @param {string} title
   * @param {Element} parent
   * @param {((range: number[]) => void) | null} onZoom It gets no bounds to show the whole.
   */
  constructor(title, parent, onZoom = null) {
    this.title = title;
    this.node = html(
      "figure",
      {},
      html("h3", {}, title),
      html("div", {class: "plot"}, this.#canvas, this.#band, this.#dot, this.#tip),
    );
    parent.append(this.node);
    new ResizeObserver(() => this.width !== this.#drawnWidth && this.#draw()).observe(this.#canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
    this.#canvas.addEventListener("pointermove", event => this.#point(event.offsetX, event.offsetY));
    this.#canvas.addEventListener("pointerleave", () => this.#point(Number.NaN, Number.NaN));
    if (onZoom) {
      this.#offerZoom(onZoom);
    }
  }

  get width() {
    return this.#canvas.clientWidth;
  }

  /** @param {Series[]} series @param {ChartOptions} options */
  show(series, options) {
    this.#series = series;
    this.#options = options;
    this.#draw();
  }

  /** @param {(range: number[]) => void} onZoom */
  #offerZoom(onZoom) {
    const canvas = this.#canvas;
    let start = Number.NaN;
    canvas.addEventListener("pointerdown", event => {
      start = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", ({offsetX, buttons}) => {
      this.#band.hidden = buttons === 0 || Number.isNaN(start);
      this.#band.style.cssText = `left: ${Math.min(start, offsetX)}px; width: ${Math.abs(offsetX - start)}px`;
    });
    canvas.addEventListener("pointerup", ({offsetX}) => {
      if (Math.abs(offsetX - start) > 5) {
        onZoom([start, offsetX].map(this.#x.valueAt).sort((a, b) => a - b));
      }
      start = Number.NaN;
      this.#band.hidden = true;
    });
    canvas.addEventListener("dblclick", () => onZoom([]));
    canvas.addEventListener("keydown", event => {
      const [from, to] = [CHART.left, this.width - CHART.right].map(this.#x.valueAt);
      const moves = new Map([
        ["+", [1, -1]],
        ["=", [1, -1]],
        ["-", [-2, 2]],
        ["ArrowLeft", [-1, -1]],
        ["ArrowRight", [1, 1]],
        ["0", []],
      ]);
      const move = event.ctrlKey || event.metaKey || event.altKey ? undefined : moves.get(event.key);
      if (move) {
        event.preventDefault();
        onZoom(move.map((quarters, side) => [from, to][side] + (quarters * (to - from)) / 4));
      }
    });
  }

  /** The bounds of what is in view, across and up. */
  #extent() {
    const {range, isLog, fromZero} = this.#options;
    let [left, right, low, high] = [Infinity, -Infinity, fromZero ? 0 : Infinity, -Infinity];
    for (const {buckets} of this.#series) {
      for (let at = 0; at < buckets.length; at += 4) {
        const isBeyond =
          range &&
          ((buckets[at + 4] ?? buckets[at]) < range[0] || (buckets[at - 4] ?? buckets[at]) > range[1]);
        if (!isBeyond && (!isLog || buckets[at + 2] > 0)) {
          left = Math.min(left, buckets[at]);
          right = Math.max(right, buckets[at]);
          low = Math.min(low, isLog && buckets[at + 1] <= 0 ? buckets[at + 2] : buckets[at + 1]);
          high = Math.max(high, buckets[at + 2]);
        }
      }
    }
    return left > right ? null : {across: range ?? [left, right], up: [low, high]};
  }

  #draw() {
    const canvas = this.#canvas;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const pen = canvas.getContext("2d");
    const extent = this.#extent();
    this.#drawnWidth = width;
    Object.assign(canvas, {width: width * devicePixelRatio, height: height * devicePixelRatio});
    canvas.setAttribute(
      "aria-label",
      `${this.title}: ${counted(this.#series.length, "curve")}${extent ? `, from ${numberText(extent.up[0])} to ${numberText(extent.up[1])}` : ""}`,
    );
    if (!pen || !extent) {
      return;
    }
    const style = getComputedStyle(canvas);
    this.#x = scaleOf(extent.across, [CHART.left, width - CHART.right]);
    this.#y = scaleOf(extent.up, [height - CHART.bottom - 3, CHART.top], this.#options.isLog);
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.#drawAxes(pen, style, width, height);
    pen.beginPath();
    pen.rect(CHART.left - 3, 0, width - CHART.left - CHART.right + 6, height - CHART.bottom);
    pen.clip();
    for (const series of this.#series) {
      pen.fillStyle = pen.strokeStyle = style.getPropertyValue(`--series${series.colour % CHART.colours}`);
      this.#drawSpread(pen, series);
      this.#drawLine(pen, series);
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {CSSStyleDeclaration} style @param {number} width @param {number} height */
  #drawAxes(pen, style, width, height) {
    Object.assign(pen, {font: "11px system-ui, sans-serif", textBaseline: "middle", textAlign: "right"});
    const levels = this.#y.ticks(height / 36);
    for (const level of levels) {
      pen.fillStyle = style.getPropertyValue("--line");
      pen.fillRect(CHART.left, Math.round(this.#y.at(level)), width - CHART.left - CHART.right, 1);
      pen.fillStyle = style.getPropertyValue("--faint");
      pen.fillText(tickText(level, levels), CHART.left - 6, this.#y.at(level), CHART.left - 6);
    }
    pen.textAlign = "center";
    const marks = this.#x.ticks(width / 90);
    for (const mark of marks.filter(value => this.#options.isTime || Number.isInteger(value))) {
      pen.fillText(
        this.#options.isTime ? durationText(mark).replace(".0s", "s") : tickText(mark, marks),
        Math.min(this.#x.at(mark), width - 16),
        height - 8,
      );
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {Series} series */
  #drawSpread(pen, {buckets, isBand}) {
    const [x, y] = [this.#x.at, this.#y.at];
    pen.globalAlpha = isBand || this.#options.isSmoothed ? 0.2 : 0.6;
    pen.beginPath();
    for (let at = 0; at < buckets.length; at += 4) {
      const top = y(buckets[at + 2]);
      if (isBand) {
        pen.lineTo(x(buckets[at]), top);
      } else if (buckets[at + 2] > buckets[at + 1]) {
        pen.fillRect(Math.round(x(buckets[at])), Math.round(top), 1, Math.ceil(y(buckets[at + 1]) - top));
      }
    }
    for (let at = buckets.length - 4; isBand && at >= 0; at -= 4) {
      pen.lineTo(x(buckets[at]), y(buckets[at + 1]));
    }
    pen.fill();
    pen.globalAlpha = 1;
  }

  /** @param {CanvasRenderingContext2D} pen @param {Series} series */
  #drawLine(pen, {buckets, broken}) {
    const [x, y] = [this.#x.at, this.#y.at];
    // A line of one pixel is several times as quick to draw.
    Object.assign(pen, {
      lineWidth: this.#series.length > 16 ? 1 / devicePixelRatio : 1.75,
      lineJoin: "round",
    });
    pen.beginPath();
    for (let at = 0; at < buckets.length; at += 4) {
      pen.lineTo(x(buckets[at]), y(buckets[at + 3]));
    }
    pen.stroke();
    for (let at = 0; buckets.length <= 48 && at < buckets.length; at += 4) {
      pen.beginPath();
      pen.arc(x(buckets[at]), y(buckets[at + 3]), 2.2, 0, 2 * Math.PI);
      pen.fill();
    }
    if (typeof broken === "number") {
      pen.textAlign = "right";
      pen.fillText("NaN ×", Math.min(x(broken), this.width - CHART.right), CHART.top + 4);
    }
  }

  /** Names the curve that is nearest to the pointer. @param {number} x @param {number} y */
  #point(x, y) {
    /** @type {{series: Series, values: number[], place: number[]} | null} */
    let nearest = null;
    let least = Infinity;
    const wanted = this.#x.valueAt(x);
    for (const series of Number.isNaN(x) ? [] : this.#series) {
      const {buckets} = series;
      let at = 0;
      while (
        at + 4 < buckets.length &&
        Math.abs(buckets[at + 4] - wanted) <= Math.abs(buckets[at] - wanted)
      ) {
        at += 4;
      }
      const place = [this.#x.at(buckets[at]), this.#y.at(buckets[at + 3])];
      const distance = Math.hypot(place[0] - x, place[1] - y);
      if (distance < least) {
        [nearest, least] = [{series, values: buckets.slice(at, at + 4), place}, distance];
      }
    }
    this.#tip.hidden = this.#dot.hidden = !nearest;
    if (nearest) {
      const [across, low, high, mean] = nearest.values;
      const [left, top] = nearest.place;
      this.#dot.style.cssText = `left: ${left}px; top: ${top}px; background: ${seriesColour(nearest.series.colour)}`;
      this.#tip.style.cssText =
        left > this.width / 2 ? `right: ${this.width - left + 10}px` : `left: ${left + 10}px`;
      fill(
        this.#tip,
        html("b", {}, numberText(mean)),
        low < high && faint(` ${numberText(low)} to ${numberText(high)}`),
        html(
          "div",
          {},
          this.#options.isTime ? durationText(across) : `step ${Math.round(across).toLocaleString("en")}`,
        ),
        faint(nearest.series.name),
      );
    }
  }
}
