"use strict";
// Which cards and rows match the filters, and where in a text the hits are.

// A turn with more calls than this shows only those that match.
const MAX_ROWS_SHOWN_WHOLE = 25;

// A heading's time is searched only for a word like "12-31" or "10:42", or "2026" would match all.
const HEADING_TIME = /^\d{4}-\d\d-\d\d [\d:]+ UTC$/;
const PART_OF_A_TIME = /\d[-:]\d/;

class Search {
  constructor(text, failedOnly) {
    const sources = text.split(/\s+/).filter(Boolean).map(patternFor);
    this.words = sources.map((source) => new RegExp(source, "i"));
    this.anyWord = sources.length ? new RegExp(sources.join("|"), "gi") : null;
    this.hasTime = PART_OF_A_TIME.test(text);
    this.failedOnly = failedOnly;
    this.isOn = failedOnly || sources.length > 0;
  }

  // Returns the cards to show: each match, with the turns that it is under and those under it.
  // `tests` has the test that they are from and its run, or is empty on the page of a trace.
  select(cards, tests) {
    if (!this.isOn) return cards.map((card) => ({ card, rows: card.rows, isMatch: true }));
    if (this.failedOnly && tests.length > 0 && !isBad(tests[0])) return [];
    const words = wordsNotIn(this.words, tests.flatMap(testTexts));
    const found = cards.map((card) => this.rowsOf(card, words, this.failedOnly && tests.length === 0));
    const isShown = withAncestors(cards, found.map(Boolean));
    let matchDepth = Infinity;
    return cards.flatMap((card, number) => {
      if (card.depth <= matchDepth) matchDepth = found[number] ? card.depth : Infinity;
      if (!isShown[number] && card.depth <= matchDepth) return [];
      const rows = found[number] ?? (card.rows.length <= MAX_ROWS_SHOWN_WHOLE ? card.rows : []);
      return [{ card, rows, isMatch: Boolean(found[number]) }];
    });
  }

  // Returns the rows to show of a card, or null if the card does not match.
  rowsOf(card, words, wantsFailure) {
    if (wantsFailure && !card.wentWrong) return null;
    const missing = wordsNotIn(words, cardTexts(card)).filter((word) => !isInTime(word, card));
    const inNoRow = (left, row) => (left.length > 0 ? wordsNotIn(left, rowTexts(row)) : left);
    if (card.rows.reduce(inNoRow, missing).length > 0) return null;
    if (card.isTurn && card.rows.length <= MAX_ROWS_SHOWN_WHOLE) return card.rows;

    const has = (row, word) => rowTexts(row).some((text) => word.test(text));
    const closestFirst = [
      (row) => words.every((word) => has(row, word)),
      (row) => missing.every((word) => has(row, word)),
      (row) => card.isTurn && missing.some((word) => has(row, word)),
    ];
    for (const matches of closestFirst) {
      const flags = card.rows.map((row) => (!wantsFailure || row.wentWrong) && matches(row));
      if (!flags.includes(true)) continue;
      const isShown = withAncestors(card.rows, flags);
      return card.rows.filter((_, number) => isShown[number]);
    }
    const failedItself = card.problems.length > 0 || (card.failed && !card.rows.some(hasFailed));
    return (card.isTurn || missing.length === 0) && (failedItself || !wantsFailure) ? [] : null;
  }

  matchesTest(tests) {
    if (this.failedOnly && !isBad(tests[0])) return false;
    return wordsNotIn(this.words, tests.flatMap(testTexts)).length === 0;
  }

  hitsIn(text) {
    return this.anyWord ? text.matchAll(this.anyWord) : [];
  }

  firstHitIn(text) {
    return this.anyWord ? text.search(this.anyWord) : -1;
  }
}

// Given items in depth-first order and a flag for each, also sets those of their ancestors.
function withAncestors(items, flags) {
  let depth = 0;
  for (let number = items.length - 1; number >= 0; number--) {
    const own = items[number].depth ?? 0;
    if (own < depth) flags[number] = true;
    if (flags[number]) depth = own;
  }
  return flags;
}

// In JSON a quote or a backslash is escaped, so a word matches in either form.
function patternFor(word) {
  const forms = new Set([word, JSON.stringify(word).slice(1, -1)]);
  return [...forms].map((form) => form.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")).join("|");
}

function wordsNotIn(words, texts) {
  return words.filter((word) => !texts.some((text) => text && word.test(text)));
}

const hasFailed = (row) => row.state === "failed" || row.state === "unfinished";
const textOf = (value) => value?.text ?? value?.json;
const quoted = (value) => (value?.text === undefined ? value?.json : `"${value.text}"`);
const isBad = (test) => ["failed", "error", "broken", "unverified"].includes(test.outcome);
const testTexts = (test) => [test.name, test.note, test.message];
const signatureText = (call) => `${call.name}(${call.args.map((pair) => pair.join("=")).join(", ")})`;

function isInTime(word, card) {
  return PART_OF_A_TIME.test(word.source) && card.facts.some(([, text]) => word.test(text));
}

function cardTexts(card) {
  const facts = [...card.facts, ...card.notes].map(([, text]) => text).filter((text) => !HEADING_TIME.test(text));
  return [textOf(card.message), textOf(card.reply), card.usage].concat(card.problems, card.context, facts);
}

function rowTexts(row) {
  row.texts ??= [signatureText(row), row.asked && signatureText(row.asked)]
    .concat(textOf(row.arguments), quoted(row.result), textOf(row.error), row.marks, row.context)
    .concat(textOf(row.refusal), textOf(row.remarks))
    .concat(row.args.map(([name]) => `"${name}":`)) // as an expanded row shows them
    .filter(Boolean);
  return row.texts;
}
