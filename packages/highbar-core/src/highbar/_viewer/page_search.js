"use strict";
// Which cards and rows match the filters, and where in a text the hits are.

// A turn with more calls than this shows only those that match.
const MAX_ROWS_SHOWN_WHOLE = 25;

class Search {
  constructor(text, failedOnly) {
    const sources = text.split(/\s+/).filter(Boolean).map(patternFor);
    this.words = sources.map((source) => new RegExp(source, "i"));
    this.anyWord = sources.length ? new RegExp(sources.join("|"), "gi") : null;
    this.failedOnly = failedOnly;
    this.isOn = failedOnly || sources.length > 0;
  }

  // Returns the rows to show of a card, or null if the card does not match.
  rowsOf(card, source) {
    if (!this.isOn) return card.rows;
    const wantsFailedRows = this.failedOnly && !source.outcome;
    if (this.failedOnly && !(source.outcome ? source.outcome === "failed" : card.failed)) return null;

    const missing = wordsNotIn(wordsNotIn(this.words, testTexts(source)), cardTexts(card));
    const matches = (row) =>
      (!wantsFailedRows || hasFailed(row)) && wordsNotIn(missing, rowTexts(row)).length === 0;
    if (!card.isTurn) {
      const rows = card.rows.filter(matches);
      const matchesItself = missing.length === 0 && (card.problems.length > 0 || !wantsFailedRows);
      return rows.length > 0 || matchesItself ? rows : null;
    }
    let left = missing;
    for (const row of card.rows) {
      if (left.length > 0) left = wordsNotIn(left, rowTexts(row));
    }
    if (left.length > 0) return null;
    if (card.rows.length <= MAX_ROWS_SHOWN_WHOLE) return card.rows;
    const rows = card.rows.filter(matches);
    if (rows.length > 0) return rows;
    return card.rows.filter((row) => wordsNotIn(missing, rowTexts(row)).length < missing.length);
  }

  matchesTest(test) {
    if (this.failedOnly && test.outcome !== "failed") return false;
    return wordsNotIn(this.words, testTexts(test)).length === 0;
  }

  hitsIn(text) {
    return this.anyWord ? text.matchAll(this.anyWord) : [];
  }

  firstHitIn(text) {
    return this.anyWord ? text.search(this.anyWord) : -1;
  }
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
const testTexts = (source) => (source.outcome ? [source.name, source.message] : []);

function cardTexts(card) {
  const facts = [...card.facts, ...card.notes].map(([, text]) => text);
  return [textOf(card.message), textOf(card.reply), card.usage].concat(card.problems, card.context, facts);
}

function rowTexts(row) {
  const texts = [row.name, textOf(row.arguments), textOf(row.result), textOf(row.error)];
  return texts.concat(row.marks, row.context ?? [], row.args.flat());
}
