// The page's header and controls.

const byId = (id) => document.getElementById(id);
const { run, cards } = JSON.parse(byId("data").textContent);
byId("data").textContent = "";
const tests = run.sources.filter((source) => source.outcome && !source.isRun);
const isReport = tests.length > 0 || run.headline !== null;
const isCheck = tests.some((test) => ["broken", "unverified", "held"].includes(test.outcome));
const list = new LazyList(byId("turns"));
const cardsOf = run.sources.map(() => []);
for (const card of cards) cardsOf[card.source].push(card);

function pieces({ card, rows, isMatch }, source) {
  const sourceName = !isReport && run.sources.length > 1 && source.name;
  const hiddenRows = card.isTurn ? card.rows.length - rows.length : 0;
  const items = [];
  for (let start = 0; start === 0 || start < rows.length; start += ROWS_PER_BLOCK) {
    const end = start + ROWS_PER_BLOCK;
    const piece = { card, rows: rows.slice(start, end), isMatch, hiddenRows, sourceName, isFirst: start === 0, isLast: end >= rows.length };
    items.push({ size: piece.rows.length + 2, draw: () => cardNode(piece) });
  }
  return items;
}

function count(shown, all, noun) {
  return all > 0 && `${shown.toLocaleString("en")} of ${all.toLocaleString("en")} ${noun}`;
}

let applied = null;
function applyFilters() {
  const wanted = JSON.stringify([byId("filter").value, byId("failed").checked]);
  if (wanted === applied) return;
  applied = wanted;
  view.search = new Search(byId("filter").value, byId("failed").checked);
  const items = [];
  const all = { turns: 0, calls: 0 };
  const shown = { tests: 0, turns: 0, calls: 0 };
  const callsIn = (rows) => rows.filter((row) => row.state !== "not-run" && row.state !== "refused").length;
  let test = null;
  let lastShown = null;
  const showHeading = (source) => items.push({ size: source.message ? 5 : 1, draw: () => testNode(source) });
  run.sources.forEach((source, number) => {
    if (!source.isRun) test = source;
    const above = isReport ? [...new Set([test, source])] : [];
    const selected = view.search.select(cardsOf[number], above);
    if (isReport && (selected.length > 0 || view.search.matchesTest(above))) {
      if (lastShown !== test) {
        showHeading(test);
        shown.tests += 1;
        lastShown = test;
      }
      if (source.isRun) showHeading(source);
    }
    for (const card of cardsOf[number]) {
      all.turns += card.isTurn;
      all.calls += callsIn(card.rows);
    }
    for (const each of selected) {
      shown.turns += each.card.isTurn;
      shown.calls += callsIn(each.rows);
      for (const piece of pieces(each, source)) items.push(piece);
    }
  });
  list.show(items);
  const counts = [
    isReport && count(shown.tests, tests.length, isCheck ? "groups" : "tests"),
    count(shown.turns, all.turns, "turns"),
    count(shown.calls, all.calls, "calls"),
  ];
  byId("count").value = `${counts.filter(Boolean).join(" · ")} shown`;
  byId("count").hidden = !view.search.isOn;
  byId("nothing").hidden = items.length > 0 || (isReport && !view.search.isOn);
}

function fill(id, children) {
  for (const child of children) byId(id).append(child);
  byId(id).hidden = children.length === 0;
}

function testCounts() {
  const counts = new Map();
  for (const { outcome } of tests) counts.set(outcome, (counts.get(outcome) ?? 0) + 1);
  return [...counts].map(([outcome, number]) => `${number.toLocaleString("en")} ${outcome}`).join(", ");
}

function overallOutcome() {
  if (run.passed !== null) return run.passed ? "passed" : "failed";
  const bad = tests.filter(isBad);
  if (bad.length === 0) return "";
  return bad.every((test) => test.outcome === "unverified") ? "unverified" : "failed";
}

const headline = run.headline ?? `${isCheck ? "Groups" : "Tests"}: ${testCounts()}`;
const files = isReport ? [{ name: headline, facts: [] }] : run.sources;
byId("files").dataset.outcome = overallOutcome();
byId("failed").parentNode.hidden = isCheck && tests.every(isBad);
document.title = `${files.map(({ name }) => name).join(", ")} · highbar trace`;
fill("files", files.flatMap((file) => [element("h1", "", file.name), facts("p", file.facts), ...cautions(file)]));
fill("summary", isReport && cards.length === 0 ? [] : [run.summary]);
fill("never-called", run.neverCalled.map((name) => element("code", "", name)));
fill("warnings", run.warnings.map((warning) => element("li", "", warning)));
fill("legend", Object.entries(MARKS).flatMap(([mark, meaning]) => [element("dt", "", mark), element("dd", "", meaning)]));
byId("legend").hidden = true;
byId("explain").addEventListener("click", () => {
  byId("legend").hidden = !byId("legend").hidden;
  byId("explain").setAttribute("aria-expanded", !byId("legend").hidden);
});
fill("limits", [run.limits]);
applyFilters();

function applyAndGoToTop() {
  applyFilters();
  const top = document.querySelector("header").getBoundingClientRect().bottom + window.scrollY;
  if (window.scrollY > top) window.scrollTo(0, top);
}

// On a large page, wait for a pause in the typing.
let typing = null;
byId("filter").addEventListener("input", () => {
  clearTimeout(typing);
  if (cards.length > 2000) typing = setTimeout(applyAndGoToTop, 120);
  else applyAndGoToTop();
});
byId("failed").addEventListener("change", applyAndGoToTop);
// After Back, the browser restores the controls, and tells no one.
window.addEventListener("pageshow", () => {
  applyFilters();
  setTimeout(applyFilters);
});
byId("expand").addEventListener("click", () => {
  view.expandAll = !view.expandAll;
  view.toggled.clear();
  list.redraw();
  byId("expand").textContent = view.expandAll ? "Collapse all" : "Expand all";
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("filter")) {
    event.preventDefault();
    byId("filter").focus();
  }
});
