// A long list of which only the part near the window is in the document.

const ROWS_PER_BLOCK = 40;
const PIXELS_PER_ROW = 60; // a guess, until a block has been drawn

class LazyList {
  constructor(container) {
    this.container = container;
    this.itemsOf = new Map();
    this.observer = new IntersectionObserver(
      (entries) => entries.forEach((entry) => (entry.isIntersecting ? this.draw(entry.target) : this.erase(entry.target))),
      { rootMargin: "1500px" },
    );
    // Tab must find the next row, even if the window has not scrolled there yet.
    container.addEventListener("focusin", (event) => {
      const block = event.target.closest(".block");
      for (const each of [block?.previousSibling, block?.nextSibling]) this.draw(each);
    });
  }

  // Each item has a `size` in rows, and a function `draw` that returns its node.
  show(items) {
    this.observer.disconnect();
    this.itemsOf.clear();
    const blocks = document.createDocumentFragment();
    for (let next = 0; next < items.length; ) {
      const own = [];
      let size = 0;
      while (next < items.length && size < ROWS_PER_BLOCK) {
        size += items[next].size;
        own.push(items[next++]);
      }
      const block = element("div", "block");
      block.style.height = `${size * PIXELS_PER_ROW}px`;
      this.itemsOf.set(block, own);
      blocks.append(block);
    }
    this.container.replaceChildren(blocks);
    this.draw(this.container.firstChild);
    for (const block of this.itemsOf.keys()) this.observer.observe(block);
  }

  draw(block) {
    if (!this.itemsOf.has(block) || block.firstChild) return;
    block.append(...this.itemsOf.get(block).map((item) => item.draw()));
    block.style.height = "";
  }

  erase(block) {
    if (!block.firstChild || block.contains(document.activeElement)) return;
    block.style.height = `${block.getBoundingClientRect().height}px`;
    block.replaceChildren();
  }

  redraw() {
    for (const block of this.itemsOf.keys()) {
      if (!block.firstChild) continue;
      block.replaceChildren();
      this.draw(block);
    }
  }
}
