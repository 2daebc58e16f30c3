// Builds elements. A child that is a string becomes a text node, so nothing of the user's is read as markup.

/**
 * @typedef {Node | string | null | undefined | false} Leaf
 * @typedef {Leaf | Children} Child
 * @typedef {Child[]} Children
 * @typedef {Record<string, string | number | boolean | ((event: any) => unknown)>} Attributes
 * @typedef {{node: Child, refresh: () => Promise<unknown> | void, isTimed?: boolean}} View
 */

/** @param {Child} child @returns {(Node | string)[]} */
function leavesOf(child) {
  return Array.isArray(child) ? child.flatMap(leavesOf) : child ? [child] : [];
}

/**
 * @template {Element} Made
 * @param {Made} node
 * @param {Attributes} attributes
 * @param {Child} children
 */
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      node.addEventListener(name.slice(2), value);
    } else if (value !== false) {
      node.setAttribute(name, String(value));
    }
  }
  for (const leaf of leavesOf(children)) {
    node.append(leaf);
  }
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const FOCUSABLE = "a, button, input, select, summary, [tabindex]";

/**
 * Replaces what a node holds, unless that is the same. The focus and sideways scrolling stay where they were.
 * @param {Element} node
 * @param {Child[]} children
 */
function fill(node, ...children) {
  const draft = html("div", {}, children);
  if (draft.innerHTML === node.innerHTML) {
    return;
  }
  const focused = node.contains(document.activeElement) ? document.activeElement : null;
  const name = focused?.getAttribute("aria-label");
  const index = [...node.querySelectorAll(FOCUSABLE)].indexOf(focused ?? node);
  const scrolled = [...node.querySelectorAll(".scroll")].map(part => [part.scrollLeft, part.scrollTop]);
  node.replaceChildren(...draft.childNodes);
  for (const [at, part] of node.querySelectorAll(".scroll").entries()) {
    part.scrollTo(scrolled[at]?.[0] ?? 0, scrolled[at]?.[1] ?? 0);
  }
  const candidates = focused ? [...node.querySelectorAll(FOCUSABLE)] : [];
  const next = name ? candidates.find(other => other.getAttribute("aria-label") === name) : candidates[index];
  /** @type {HTMLElement | undefined} */ (next)?.focus({preventScroll: true});
}

/** @param {Child[]} children */
function faint(...children) {
  return html("span", {class: "faint"}, children);
}

/** @param {string} title @param {Child} note @param {Child[]} controls */
function heading(title, note, ...controls) {
  return html(
    "div",
    {class: "heading"},
    html("h2", {}, title),
    faint(note),
    html("div", {class: "controls"}, controls),
  );
}

/** What a view says when it has nothing to show. @param {string} text @param {string[]} commands */
function emptyNote(text, ...commands) {
  return html(
    "div",
    {class: "empty"},
    html("p", {}, text),
    commands.length > 0 && html("pre", {}, commands.join("\n")),
  );
}

/**
 * A menu for a field of the address.
 * @param {string} label
 * @param {string} field
 * @param {[string, string][]} options Values and their texts.
 * @param {Fields} more What else a choice changes.
 */
function menu(label, field, options, more = {}) {
  return html(
    "select",
    {"aria-label": label, onchange: event => choose({...more, [field]: event.target.value})},
    options.map(([value, text]) => html("option", {value, selected: value === chosen(field)}, text)),
  );
}

/** A box for a field of the address. @param {string} label @param {string} field @param {boolean} byDefault */
function toggle(label, field, byDefault = false) {
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({target}) =>
    choose({[field]: target.checked === byDefault ? "" : Number(target.checked)});
  return html(
    "label",
    {},
    html("input", {type: "checkbox", checked: isOn(field, byDefault), onchange}),
    " ",
    label,
  );
}

/** @param {string} field */
function isOn(field, byDefault = false) {
  return chosen(field) === "" ? byDefault : chosen(field) === "1";
}

/** @param {string} label @param {string} placeholder @param {string} field @param {Fields} more */
function searchBox(label, placeholder, field, more = {}) {
  return html("input", {
    type: "search",
    "aria-label": label,
    placeholder,
    value: chosen(field),
    oninput: event => choose({...more, [field]: event.target.value}),
  });
}

/** @param {string} status */
function statusBadge(status) {
  return html("span", {class: `status ${status}`}, status);
}

/** @param {Run} run */
function runLink(run, text = `run ${run.number}`) {
  return html("a", {href: linkTo(`run/${run.number}`)}, text);
}

/** @param {Iterable<[string, string]>} pairs */
function chips(pairs) {
  return [...pairs].map(([name, value]) => html("span", {class: "chip"}, faint(name), " ", value));
}

/** Rows without content are left out. @param {[string, Child][]} rows */
function definitions(rows) {
  return html(
    "dl",
    {},
    rows
      .filter(([, content]) => leavesOf(content).length > 0)
      .map(([title, content]) => [html("dt", {}, title), html("dd", {}, content)]),
  );
}

/**
 * @template Item
 * @typedef {{title: Child, cell: (item: Item) => Child, style?: string}} Column
 */

/** @template Item @param {Column<Item>[]} columns @param {Item} item */
function tableRow(columns, item) {
  return html(
    "tr",
    {},
    columns.map(column => html("td", {class: column.style ?? false}, column.cell(item))),
  );
}

/** @template Item @param {Column<Item>[]} columns @param {Child} rows */
function tableOf(columns, rows) {
  return html(
    "div",
    {class: "scroll", tabindex: 0},
    html(
      "table",
      {class: "list"},
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          columns.map(column => html("th", {class: column.style ?? false}, column.title)),
        ),
      ),
      html("tbody", {}, rows),
    ),
  );
}

/** @template Item @param {Column<Item>[]} columns @param {Item[]} items */
function listTable(columns, items) {
  return tableOf(
    columns,
    items.map(item => tableRow(columns, item)),
  );
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

let toastTimer = 0;

/** @param {string} text */
function toast(text) {
  const node = /** @type {HTMLElement} */ (document.getElementById("toast"));
  node.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => node.replaceChildren(), 5000);
}

/**
 * Makes calls that come while the work is under way into one more round of it.
 * @param {() => Promise<unknown> | void} work
 */
function oneAtATime(work) {
  let [isBusy, isAskedAgain] = [false, false];
  return async () => {
    isAskedAgain = true;
    while (!isBusy && isAskedAgain) {
      [isBusy, isAskedAgain] = [true, false];
      try {
        await work();
      } catch (error) {
        // A server that has gone is shown at the top.
        if (!(error instanceof TypeError && /fetch|load failed/i.test(error.message))) {
          toast(messageOf(error));
        }
      }
      isBusy = false;
    }
  };
}

/**
 * Gives the last answer again for as long as the key stays the same.
 * @template Answer
 * @returns {(key: string, load: () => Promise<Answer>) => Promise<Answer>}
 */
function lastAnswer() {
  /** @type {{key: string, answer: Answer} | null} */
  let last = null;
  return async (key, load) => {
    last = last?.key === key ? last : {key, answer: await load()};
    return last.answer;
  };
}

/** A key that changes when the runs do, or one of them ends. @param {Run[]} runs */
function keyOf(runs) {
  return runs.map(run => `${run.number} ${run.status}`).join();
}
