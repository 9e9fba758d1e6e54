// Shows the words that were searched for, without touching the text.

const escaped = (word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

/** A word may lie across several nodes, as it does in highlighted code. */
function rangesIn(root, words) {
  const pattern = new RegExp(words.toSorted((a, b) => b.length - a.length).map(escaped).join("|"), "giu");
  const [walker, nodes] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) {
    if (!walker.currentNode.parentElement.closest(".meta, summary, .small")) nodes.push(walker.currentNode);
  }
  let [number, start] = [0, 0];
  const pointAt = (index) => {
    while (index >= start + nodes[number].length) start += nodes[number++].length;
    return [nodes[number], index - start];
  };
  return [...nodes.map((node) => node.data).join("").matchAll(pattern)].map(({ index, 0: word }) => {
    const range = new Range();
    range.setStart(...pointAt(index));
    const [node, last] = pointAt(index + word.length - 1);
    range.setEnd(node, last + 1);
    return range;
  });
}

const wordsOf = (messages) => messages.dataset.words.split(" ").filter(Boolean);

export function markWords(messages) {
  if (!wordsOf(messages).length || !CSS.highlights) return;
  const marks = new Highlight();
  for (const range of rangesIn(messages, wordsOf(messages))) marks.add(range);
  CSS.highlights.set("words", marks);
}

/** Where the server says that the match is. Markdown or a diff may show it fewer times. */
function hitIn(messages, found) {
  const { hit, hitsBefore } = messages.dataset;
  if (!hit) return undefined;
  const all = rangesIn(found, wordsOf(messages));
  const same = all.filter((range) => `${range}`.toLowerCase() === hit.toLowerCase());
  return same[hitsBefore] ?? same.at(-1) ?? all[0];
}

/** Scrolls the page, and any box within it, to the message that was found and to its match. */
export function showFound(messages, found) {
  found.scrollIntoView({ block: found.offsetHeight < innerHeight ? "center" : "start" });
  const hit = hitIn(messages, found);
  if (!hit) return;
  const box = hit.startContainer.parentElement.closest("pre, table");
  if (box) {
    const [word, frame] = [hit.getBoundingClientRect(), box.getBoundingClientRect()];
    box.scrollTop += word.top - frame.top - frame.height / 2;
    if (word.right > frame.right) box.scrollLeft += word.left - frame.left - frame.width / 3;
  }
  scrollBy(0, hit.getBoundingClientRect().top - innerHeight / 2);
}
