"use strict";
// Recorded text enters the document only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const facts = (tag, list) =>
  element(tag, "facts", list.map(([role, text]) => element("span", role, element("bdi", "", text))));

// Works on the text, which may be cut short and may hold integers that JavaScript would round.
function indented(json) {
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.max(depth, 0));
  return json.replace(/"(?:\\.|[^"\\])*"?|\{\}|\[\]|[{}[\]]|, /g, (token) => {
    if (token === "{" || token === "[") return depth++, token + newline();
    if (token === "}" || token === "]") return depth--, newline() + token;
    return token === ", " ? "," + newline() : token;
  });
}

function value({ label, text, json }) {
  const block = element("pre", "", json ? indented(text) : text);
  return element("div", "", element("span", "label", label), block);
}

function track(bar) {
  const node = element("span", "track", bar && element("span", "bar"));
  if (bar) {
    node.style.setProperty("--from", `${bar[0] * 100}%`);
    node.style.setProperty("--length", `${(bar[1] - bar[0]) * 100}%`);
  }
  return node;
}

function row(call) {
  const signature = element("span", "signature", element("bdi", "name", call.name), `(${call.args})`);
  const marks = call.marks.map((mark) => element("span", mark === "parallel" ? "mark parallel" : "mark", mark));
  const what = element(
    "span", "what",
    element("span", "head", signature, marks),
    call.outcome && element("span", "outcome", call.outcome),
  );
  what.style.setProperty("--depth", call.depth ?? 0);
  const summary = element("summary", "", what, track(call.bar), element("span", "time", call.time));
  const node = element("details", call.state, summary);
  node.addEventListener("toggle", () => node.append(element("div", "values", call.values.map(value))), { once: true });
  return node;
}

const speech = (label, text) =>
  text !== null && element("div", `speech ${label}`, element("span", "label", label), element("p", "", text));

function card(turn) {
  const source = data.files.length > 1 ? [["", data.files[turn.file].name]] : [];
  return element(
    "article", turn.failed ? "failed" : "",
    facts("h2", [...source, ...turn.facts]),
    speech("message", turn.message),
    turn.rows.length && element("div", "rows", turn.rows.map(row)),
    speech("reply", turn.reply),
    turn.problems.map((problem) => element("p", "problem", problem)),
    turn.usage && element("p", "usage", turn.usage),
  );
}

const searchable = (turn) =>
  [
    turn.message, turn.reply, turn.usage, turn.problems, turn.facts.map(([, text]) => text),
    turn.rows.map((call) => [call.name, call.args, call.marks, call.values.map(({ text }) => text)]),
  ].flat(Infinity).join("\n").toLowerCase();

const cards = data.turns.map((turn) => ({ turn, node: card(turn), text: searchable(turn) }));

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { turn, node, text } of cards) {
    node.hidden = (byId("failed").checked && !turn.failed) || !words.every((word) => text.includes(word));
    shown += !node.hidden;
  }
  byId("count").value = shown < cards.length ? `${shown} of ${cards.length} shown` : "";
  byId("count").hidden = shown === cards.length;
  byId("nothing").hidden = shown > 0;
}

function fill(id, children) {
  for (const child of children) byId(id).append(child);
  byId(id).hidden = children.length === 0;
}

document.title = `${data.files.map(({ name }) => name).join(", ")} · highbar trace`;
fill("files", data.files.flatMap((file) => [element("h1", "", file.name), facts("p", file.facts)]));
fill("summary", [data.summary]);
fill("never-called", data.neverCalled.map((name) => element("code", "", name)));
fill("warnings", data.warnings.map((warning) => element("li", "", warning)));
fill("turns", cards.map(({ node }) => node));
fill("limits", [data.limits]);
byId("turns").classList.toggle("many", cards.length > 100);
filter();

byId("filter").addEventListener("input", filter);
byId("failed").addEventListener("change", filter);
let expanded = false;
byId("expand").addEventListener("click", () => {
  expanded = !expanded;
  const scope = expanded ? "article:not([hidden]) details" : "details";
  for (const node of document.querySelectorAll(scope)) node.open = expanded;
  byId("expand").textContent = expanded ? "Collapse all" : "Expand all";
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("filter")) {
    event.preventDefault();
    byId("filter").focus();
  }
});
