// Builds elements. A child that is a string becomes a text node, so nothing of the user's is read as markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      node.addEventListener(name.slice(2), value);
    } else if (value !== false) {
      node.setAttribute(name, value);
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) {
      node.append(child);
    }
  }
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fillSection(id, ...children) {
  const section = document.getElementById(id);
  section.replaceChildren();
  filled(section, {}, children);
}

function faint(...children) {
  return html("span", {class: "faint"}, children);
}

function heading(title, note, ...controls) {
  return html("div", {class: "heading"},
    html("h2", {}, title), faint(note), html("div", {class: "controls"}, controls));
}

/** `options` are [value, text] pairs. */
function menu(label, options, current, choose) {
  return html("select", {"aria-label": label, onchange: event => choose(event.target.value)},
    options.map(([value, text]) => html("option", {value, selected: value === current}, text)));
}

function statusBadge(status) {
  return html("span", {class: `status ${status}`}, status);
}

function runLink(run, text) {
  const onclick = () => {
    focusRun(run);
    document.getElementById("lineage").scrollIntoView({behavior: "smooth"});
  };
  return html("button", {class: "plain link", onclick}, text);
}

/** A column has a `title` and a `cell(item)`, and may have a `style`. */
function listTable(columns, items, rowAttributes = () => ({})) {
  const row = item => html("tr", rowAttributes(item),
    columns.map(column => html("td", {class: column.style ?? false}, column.cell(item))));
  return html("div", {class: "scroll"}, html("table", {class: "list"},
    html("thead", {}, html("tr", {},
      columns.map(column => html("th", {class: column.style ?? false}, column.title)))),
    html("tbody", {}, items.map(row))));
}
