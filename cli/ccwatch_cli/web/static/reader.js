// Adds pages at either end of a conversation, and follows one that goes on.

import { load, patch, refresh, repeat } from "./pages.js";

const NEAR_END_PX = 120;

const messages = () => document.getElementById("messages");
const later = () => document.getElementById("later");
const height = () => document.documentElement.scrollHeight;
const isAtEnd = () => scrollY + innerHeight >= height() - NEAR_END_PX;

async function extend(link) {
  const page = await load(link.href);
  if (!page || !link.isConnected) return false;
  const isEarlier = link.id === "earlier";
  const [before, top] = [height(), scrollY];
  const added = page.querySelectorAll(`.block, #${link.id}`);
  link.replaceWith(...added);
  if (isEarlier) scrollTo(0, top + height() - before);
  const nearest = [...added].filter((each) => each.matches(".block")).at(isEarlier ? -1 : 0);
  (nearest?.querySelector("summary") ?? nearest)?.focus({ preventScroll: true });
  markWords();
  return true;
}

/** From the last block on, since a run of tool calls may have grown. */
async function follow() {
  if (document.hidden || later()) return;
  const last = [...messages().querySelectorAll(".block")].at(-1);
  const page = await load(`${location.pathname}?offset=${last?.dataset.offset ?? 0}`);
  if (!page) return;
  const [first, ...others] = page.querySelectorAll(".block, #later");
  if (last && first?.id !== last.id) return; // The transcript was rewritten.
  const [wasAtEnd, before] = [isAtEnd(), height()];
  refresh(page, "name", "status");
  if (last) {
    const found = last.matches(".found") ? last : last.querySelector(".found");
    patch(last, first);
    found?.classList.add("found");
  } else if (first) messages().replaceChildren(first);
  messages().append(...others);
  while (wasAtEnd && later()) {
    if (!(await extend(later()))) break;
  }
  if (wasAtEnd && height() > before) scrollTo(0, height());
}

/** Shows the words that were searched for, without touching the text. */
function markWords() {
  const words = new URLSearchParams(location.search).get("q")?.match(/[\p{L}\p{N}_]{2,}/gu);
  if (!words || !CSS.highlights) return;
  const [pattern, marks] = [new RegExp(words.join("|"), "giu"), new Highlight()];
  const texts = document.createTreeWalker(messages(), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const { index, 0: word } of texts.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      marks.add(range);
    }
  }
  CSS.highlights.set("words", marks);
}

export function read() {
  const found = document.querySelector(".found");
  if (found) found.scrollIntoView({ block: found.offsetHeight < innerHeight ? "center" : "start" });
  else if (!new URLSearchParams(location.search).has("offset")) scrollTo(0, height());
  markWords();
  messages().addEventListener("click", (event) => {
    if (!event.target.matches(".more")) return;
    event.preventDefault();
    extend(event.target);
  });
  if (!document.querySelector(".gone")) repeat(follow);
}
