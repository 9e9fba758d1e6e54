// Widens the range of messages that is shown, follows a session, and keeps the reader's place.
//
// The whole range is fetched each time. A late result, a rewind or a rewritten transcript changes
// messages that are shown already, and moves the offsets of others.

import { markWords, showFound } from "./marks.js";
import { load, patch, refresh, repeat } from "./pages.js";

const NEAR_END_PX = 120;
const FOLLOWED_MESSAGES = 150;

const messages = () => document.getElementById("messages");
const numberOf = (name, element = messages()) => Number(element.dataset[name]);
const hasLater = () => Boolean(document.getElementById("later"));
const height = () => document.documentElement.scrollHeight;
const isAtEnd = () => !hasLater() && scrollY + innerHeight >= height() - NEAR_END_PX;
const boxOf = (message) => message.closest("details:not([open])") ?? message;
const idsOf = (selector) => [...messages().querySelectorAll(selector)].map((each) => each.id);

/** One change at a time, so that none works from a range that another has replaced. */
let queue = Promise.resolve();
const inTurn = (change) => (queue = queue.then(change, change));

/** The first message in sight, how far down the window it is, and what is unfolded. */
function currentPlace() {
  const all = [...messages().querySelectorAll("[data-sequence]")];
  const first = all.find((each) => boxOf(each).getBoundingClientRect().bottom > 0) ?? all.at(-1);
  return {
    sequence: first?.dataset.sequence,
    top: first && boxOf(first).getBoundingClientRect().top,
    unfolded: idsOf("[open] [data-sequence]"),
    isAtEnd: isAtEnd(),
  };
}

function goTo({ sequence, top, unfolded }, toEnd) {
  for (const block of messages().querySelectorAll("details")) {
    block.open = [...block.querySelectorAll("[data-sequence]")].some(({ id }) => unfolded.includes(id));
  }
  const message = document.getElementById(`m${sequence}`);
  if (toEnd) scrollTo(0, height());
  else if (message) scrollBy(0, boxOf(message).getBoundingClientRect().top - top);
}

function fetchRange(range) {
  const query = new URLSearchParams(location.search);
  for (const name of ["offset", "limit", "at", "notice"]) query.delete(name);
  for (const [name, value] of Object.entries(range)) query.set(name, value);
  return load(`${location.pathname}?${query}`);
}

/** Blocks that stay are changed in place, so that focus and selection stay too. */
function replaceMessages(fresh) {
  const [list, blocks] = [messages(), [...fresh.children]];
  const ids = new Set(blocks.map((block) => block.id));
  for (const old of [...list.children]) if (!old.id || !ids.has(old.id)) old.remove();
  blocks.forEach((block, at) => {
    const old = block.id && document.getElementById(block.id);
    if (list.children[at] !== old) list.insertBefore(old || block, list.children[at] ?? null);
    if (old) patch(old, block);
  });
  Object.assign(list.dataset, fresh.dataset);
}

/** `placeNow` is asked once the messages have come, since the person may scroll meanwhile. */
async function show(range, placeNow, follows) {
  let page = await fetchRange(range);
  const { sequence, isAtEnd } = placeNow();
  if (page && sequence && !(follows && isAtEnd) && !page.getElementById(`m${sequence}`)) {
    page = await fetchRange({ at: sequence });
  }
  if (!page) return false;
  const place = placeNow();
  replaceMessages(page.getElementById("messages"));
  refresh(page, "name", "status", "related");
  goTo(place, follows && place.isAtEnd);
  markWords(messages());
  return true;
}

async function extend(isEarlier) {
  const [first, end, size, most] = ["offset", "end", "page", "most"].map((name) => numberOf(name));
  const known = idsOf(".block");
  const offset = Math.max(0, isEarlier ? first - size : Math.max(first, end + size - most));
  const limit = hasLater() ? end + (isEarlier ? 0 : size) - offset : most;
  if (!(await show({ offset, limit }, currentPlace, false))) return;
  const added = idsOf(".block").filter((id) => !known.includes(id));
  const nearest = document.getElementById(added.at(isEarlier ? -1 : 0));
  (nearest?.querySelector("summary") ?? nearest)?.focus({ preventScroll: true });
}

/** At the end, the oldest messages leave the page, so that following costs no more with time. */
function rangeToEnd(total, staysAtEnd) {
  const first = Math.min(numberOf("offset"), total - 1);
  const offset = staysAtEnd ? Math.max(Math.min(first, total - numberOf("page")), total - FOLLOWED_MESSAGES) : first;
  return { offset: Math.max(0, offset), limit: numberOf("most") };
}

let followedRevision;

async function follow() {
  if (document.hidden || hasLater()) return;
  const page = await load(`${location.pathname}?limit=1`);
  if (!page) return;
  const latest = page.getElementById("messages");
  if (latest.dataset.revision === followedRevision) return refresh(page, "name", "status");
  const range = rangeToEnd(numberOf("total", latest), isAtEnd());
  if (await show(range, currentPlace, true)) followedRevision = latest.dataset.revision;
}

function rememberPlace() {
  const range = { offset: numberOf("offset"), limit: hasLater() ? numberOf("end") - numberOf("offset") : numberOf("most") };
  sessionStorage.setItem(location.href, JSON.stringify({ range, place: currentPlace() }));
}

/** After a reload, or on coming back from another page. */
function restorePlace() {
  const [{ type }] = performance.getEntriesByType("navigation");
  const { range, place } = JSON.parse(sessionStorage.getItem(location.href)) ?? {};
  if (type === "navigate" || !place) return;
  goTo(place, place.isAtEnd);
  inTurn(() => show(place.isAtEnd ? rangeToEnd(numberOf("total"), true) : range, () => place, true));
}

export function read() {
  const [found, query] = [document.querySelector(".found"), new URLSearchParams(location.search)];
  history.scrollRestoration = "manual";
  followedRevision = messages().dataset.revision;
  if (found) showFound(messages(), found);
  else if (query.has("at")) document.getElementById(`m${query.get("at")}`)?.scrollIntoView();
  else if (!query.has("offset")) scrollTo(0, height());
  markWords(messages());
  restorePlace();
  addEventListener("pagehide", rememberPlace);
  messages().addEventListener("click", (event) => {
    if (!event.target.matches(".more")) return;
    event.preventDefault();
    inTurn(() => extend(event.target.id === "earlier"));
  });
  repeat(() => inTurn(follow));
}
