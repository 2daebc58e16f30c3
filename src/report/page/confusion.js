// A confusion matrix.

/** @param {string} name @param {number[]} counts @param {number} row */
function confusionRow(name, counts, row) {
  const total = counts.reduce((a, b) => a + b, 0) || 1;
  /** @param {number} count @param {number} column */
  const cell = (count, column) => {
    const colour = row === column ? "--accent" : "--failed";
    const strength = Math.round(100 * Math.sqrt(count / total));
    return html(
      "td",
      {
        class: (count === 0 && "faint") || (strength > 70 && "strong"),
        style: `background: color-mix(in srgb, var(${colour}) ${strength}%, transparent)`,
      },
      numberText(count),
    );
  };
  return html(
    "tr",
    {},
    html("th", {}, name),
    counts.map(cell),
    html("th", {}, `${((100 * counts[row]) / total).toFixed(1)}%`),
  );
}

/** @param {Confusion} confusion */
function confusionMatrix({classes, counts}) {
  return [
    heading("Confusion matrix", "true classes down, predicted across"),
    html(
      "div",
      {class: "scroll", tabindex: 0},
      html(
        "table",
        {class: "matrix"},
        html(
          "thead",
          {},
          html(
            "tr",
            {},
            ["", ...classes, "recall"].map(name => html("th", {}, name)),
          ),
        ),
        html(
          "tbody",
          {},
          classes.map((name, row) => confusionRow(name, counts[row], row)),
        ),
      ),
    ),
  ];
}
