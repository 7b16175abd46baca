// Drawing tests, turns and calls. Recorded text enters the document only as text, never as markup.

const PREVIEW_LENGTH = 160;
const MIN_ARGUMENT_LENGTH = 40;
const MAX_ARGUMENTS_IN_PREVIEW = 12;
const MAX_HITS_MARKED = 500;
const MAX_DEPTH = 6;
const COPIED_MILLISECONDS = 1500;
const MARKS = {
  offending: "The call that a failed assertion or a broken rule points at.",
  suspect: "It may have broken a rule that could not be verified.",
  refused: "An enforced rule stopped it. It did not run, and is not counted as a call.",
  unverified: "It was refused for lack of proof, and may have broken no rule.",
  flagged: "An enforced rule would have refused it, but it ran: in report mode, or elsewhere.",
  approved: "It broke an enforced rule, and ran because it was approved.",
  unjudged: "Its is_error raised, so it is neither a success nor a failure.",
  stubbed: "A test's stub answered. The real tool did not run.",
  bypassed: "Its function was called directly. Only a test sees that: production would not.",
  parallel: "It overlaps another call.",
  unfinished: "Its end was never recorded.",
  late: "It began or ended after its turn had ended.",
  interrupted: "It paused for a human, or handed over control.",
  degraded: "A value was cut, redacted, omitted or described.",
  untagged: "It is in no turn and has no context, as from a new thread or a test that opens no turn.",
  "not requested": "None of the model calls recorded in its turn asked for it.",
  "requested, not run": "The model asked for it, and no call was recorded in that turn.",
};

// What the reader has chosen. It is kept apart from the document, which holds only what is in view.
const view = { search: new Search("", false), expandAll: false, toggled: new Map() };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}

function highlighted(text) {
  const parts = [];
  let end = 0;
  for (const hit of view.search.hitsIn(text)) {
    parts.push(text.slice(end, hit.index), element("mark", "", hit[0]));
    end = hit.index + hit[0].length;
    if (parts.length >= 2 * MAX_HITS_MARKED) break;
  }
  return [...parts, text.slice(end)];
}

// Returns the start of a text, or if a hit lies further on, the part around that.
function preview(text, length) {
  const hit = view.search.firstHitIn(text);
  let start = 0;
  if (hit > length / 4 && text.length > MIN_ARGUMENT_LENGTH) start = hit - 10;
  const part = text.slice(start, start + length).replace(/^[\udc00-\udfff]|[\ud800-\udbff]$/g, "");
  const shown = (start > 0 ? "…" : "") + part + (start + length < text.length ? "…" : "");
  return element("bdi", "", highlighted(withDirectionControlsEscaped(shown) || '""'));
}

// An unclosed direction control would reorder the rest of a summary, such as a closing quote.
function withDirectionControlsEscaped(text) {
  return text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (control) => `\\u${control.charCodeAt(0).toString(16)}`);
}

// Works on the text, which may hold integers that JavaScript would round.
function indented(json) {
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(depth);
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\]]|, /g, (token) => {
    if (token === "{" || token === "[") {
      depth += 1;
      return token + newline();
    }
    if (token === "}" || token === "]") {
      depth -= 1;
      return newline() + token;
    }
    return token === ", " ? "," + newline() : token;
  });
}

const withheld = () => element("em", "withheld", "withheld");

// A long text scrolls in its own box, which the keyboard can reach.
function scrolling(tag, className, text) {
  const node = element(tag, className, highlighted(text));
  if (text.length > 300 || text.split("\n", 9).length > 8) node.tabIndex = 0;
  const hit = node.querySelector("mark");
  if (hit) requestAnimationFrame(() => (node.scrollTop = hit.offsetTop - node.clientHeight / 2));
  return node;
}

// Over plain HTTP there is no `navigator.clipboard`.
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return isCopied;
  }
}

function copyButton(label, text, caption = "Copy") {
  const button = element("button", "copy", caption);
  button.setAttribute("aria-label", `Copy ${label}`);
  let reset = null;
  button.addEventListener("click", async () => {
    button.textContent = (await copy(text)) ? "Copied" : "Not copied";
    clearTimeout(reset);
    reset = setTimeout(() => (button.textContent = caption), COPIED_MILLISECONDS);
  });
  return button;
}

function argumentButtons(row) {
  const buttons = row.args.map(([name, json]) =>
    copyButton(`argument ${name}`, json.startsWith('"') ? JSON.parse(json) : json, name || '""'),
  );
  return buttons.length > 0 && element("p", "copy-one", "Copy one:", buttons);
}

function valueBox(label, value) {
  if (value.withheld) return element("div", "", element("span", "label", label), element("p", "", withheld()));
  const text = value.text ?? indented(value.json);
  const title = label === "result" && value.text !== undefined ? "result, as text" : label;
  return element("div", "", element("span", "label", title), copyButton(label, text), scrolling("pre", "", text));
}

function argumentsOf(call) {
  const pairs = call.args.map(([name, json]) => `${JSON.stringify(name)}: ${json}`);
  return call.arguments ?? { json: `{${pairs.join(", ")}}` };
}

function valueBoxes(row) {
  const values = {
    arguments: argumentsOf(row),
    "the model asked for": row.asked && argumentsOf(row.asked),
    result: row.result,
    error: row.error,
    refusal: row.refusal,
    remarks: row.remarks,
    context: row.context && { text: row.context.join("\n") },
    degraded: row.degraded && { text: row.degraded.join("\n") },
  };
  const present = Object.entries(values).filter(([, value]) => value);
  const boxes = present.map(([label, value]) => valueBox(label, value));
  boxes[0].append(argumentButtons(row) || "");
  return element("div", "values", boxes);
}

function argumentPreviews(row) {
  if (row.arguments?.withheld) return [withheld()];
  if (row.arguments) return ["unreadable: ", preview(textOf(row.arguments), PREVIEW_LENGTH)];
  const length = Math.max(MIN_ARGUMENT_LENGTH, PREVIEW_LENGTH / row.args.length);
  const shown = row.args.filter(
    (pair, number) => number < MAX_ARGUMENTS_IN_PREVIEW || view.search.firstHitIn(pair.join("=")) >= 0,
  );
  const parts = shown.slice(0, 2 * MAX_ARGUMENTS_IN_PREVIEW).flatMap(([name, json], number) => {
    const hit = view.search.hitsIn(`${name}=${json}`)[Symbol.iterator]().next().value;
    const spansBoth = hit && hit.index <= name.length && name.length < hit.index + hit[0].length;
    if (spansBoth) return [number > 0 && ", ", preview(`${name}=${json}`, name.length + length)];
    return [number > 0 && ", ", preview(name, MIN_ARGUMENT_LENGTH), "=", preview(json, length)];
  });
  return shown.length < row.args.length ? [...parts, ", …"] : parts;
}

function outcomePreviews(row) {
  const line = (sign, value, text) =>
    element("span", "outcome", sign, value.withheld ? withheld() : preview(text, PREVIEW_LENGTH));
  const hasHit = (text) => text && view.search.firstHitIn(text) >= 0;
  const showsError = row.error && (row.state === "failed" || hasHit(textOf(row.error)));
  const showsResult = row.result && (!showsError || hasHit(quoted(row.result)));
  const context = row.context && element("span", "outcome", preview(row.context.join(" · "), PREVIEW_LENGTH));
  const asked = row.asked && element("span", "asked", "the model asked for ", highlighted(row.asked.name), "(", argumentPreviews(row.asked), ")");
  return [
    asked,
    showsError && line("✗ ", row.error, textOf(row.error)),
    showsResult && line("→ ", row.result, quoted(row.result)),
    row.refusal && element("span", "remark", "⊘ ", preview(row.refusal.text, 2 * PREVIEW_LENGTH)),
    row.remarks && element("span", "remark", preview(row.remarks.text, 2 * PREVIEW_LENGTH)),
    context,
  ];
}

function markNode(mark) {
  const node = element("span", `mark ${mark.replace(/\W+/g, "-")}`, highlighted(mark));
  node.title = MARKS[mark];
  return node;
}

function track(bar) {
  const node = element("span", "track", bar && element("span", "bar"));
  if (bar) {
    node.style.setProperty("--from", `${bar[0] * 100}%`);
    node.style.setProperty("--length", `${(bar[1] - bar[0]) * 100}%`);
  }
  return node;
}

function rowNode(row) {
  const name = element("bdi", "name", highlighted(row.name));
  const signature = element("span", "signature", name, "(", argumentPreviews(row), ")");
  const what = element("span", "what", element("span", "head", signature, row.marks.map(markNode)), outcomePreviews(row));
  what.style.setProperty("--depth", row.depth ?? 0);
  const summary = element("summary", "", what, track(row.bar), element("span", "time", row.time));
  const node = element("details", row.state, summary);
  node.classList.toggle("offending", row.marks.includes("offending"));
  node.classList.toggle("suspect", row.marks.includes("suspect"));
  const fill = () => node.open && !node.querySelector(".values") && node.append(valueBoxes(row));
  node.open = view.toggled.get(row) ?? view.expandAll;
  fill();
  node.addEventListener("toggle", () => {
    if (node.isConnected) view.toggled.set(row, node.open);
    fill();
  });
  return node;
}

function speech(label, value) {
  if (!value) return null;
  const text = value.withheld ? element("p", "", withheld()) : scrolling("p", value.json && "json", textOf(value));
  const button = !value.withheld && copyButton(label, textOf(value));
  return element("div", `speech ${label}`, element("span", "label", label), text, button);
}

function facts(tag, list) {
  const marked = (text) => (HEADING_TIME.test(text) && !view.search.hasTime ? text : highlighted(text));
  return element(tag, "facts", list.map(([style, text]) => element("span", style, element("bdi", "", marked(text)))));
}

// A long turn is drawn in pieces. The first has its heading, and the last its reply.
function cardNode({ card, rows, isMatch, hiddenRows, isFirst, isLast, sourceName }) {
  const heading = [...(sourceName ? [["", sourceName]] : []), ...card.facts];
  if (!isMatch) heading.push(["aside", "related to a match"]);
  const context = card.context.map((item) => ["", item]);
  const node = element(
    "article", "",
    isFirst && [facts("h2", heading), context.length > 0 && facts("p", context), speech("message", card.message)],
    rows.length > 0 && element("div", "rows", rows.map(rowNode)),
    isLast && [
      hiddenRows > 0 && element("p", "note", `The filter hides ${hiddenRows.toLocaleString("en")} of its calls.`),
      card.notes.map(([style, text]) => element("p", `note ${style}`, "↪ ", highlighted(text))),
      speech("reply", card.reply),
      card.problems.map((problem) => scrolling("p", "problem", problem)),
      card.usage && element("p", "usage", highlighted(card.usage)),
    ],
  );
  node.classList.toggle("failed", card.failed);
  node.classList.toggle("warned", card.wentWrong && !card.failed);
  node.classList.toggle("related", !isMatch);
  node.classList.toggle("goes-on", !isLast);
  node.classList.toggle("went-on", !isFirst);
  node.classList.toggle("inner", card.depth > 0);
  node.style.setProperty("--turn-depth", Math.min(card.depth, MAX_DEPTH));
  return node;
}

const cautions = (source) => (source.cautions ?? []).map((text) => element("p", "caution", text));

function testNode(test) {
  const name = element("bdi", "", highlighted(test.name));
  const note = test.note && element("span", "note", highlighted(test.note));
  const title = element(test.isRun ? "h3" : "h2", "", element("span", "verdict", test.outcome), " ", name, " ", note);
  const node = element("section", test.isRun ? "run" : "test", title, test.message && scrolling("pre", "", test.message), cautions(test));
  node.dataset.outcome = test.outcome;
  return node;
}
