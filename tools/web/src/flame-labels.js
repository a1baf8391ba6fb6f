// Goes into the flame graph's SVG, where it replaces inferno's labelling. That cuts every name at the same end;
// this first drops the namespace or the directory.
Object.assign(window, {
  /** @param {Iterable<Element>} blocks */
  update_text_for_elements(blocks) {
    const LETTER_WIDTH = 7.3;
    const width = Number(document.getElementById("frames")?.getAttribute("width"));
    for (const [title, rect, text] of Array.from(blocks, (block) => block.children)) {
      if (!title || !rect || !text) continue;
      const [left = 0, share = 0] = ["x", "width"].map((name) => parseFloat(rect.getAttribute(name) ?? ""));
      const letters = Math.floor(((share / 100) * width - 4) / LETTER_WIDTH);
      const full = (title.textContent ?? "").replace(/ \([^(]*\)$/, "");
      const name = full.length <= letters ? full : (text.getAttribute("data-short") ?? full);
      text.setAttribute("x", `${left + 300 / width}%`);
      text.textContent = letters < 3 ? "" : name.length <= letters ? name : `${name.slice(0, letters - 1)}…`;
    }
  },
});
