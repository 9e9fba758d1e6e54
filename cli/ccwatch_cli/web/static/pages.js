// Keeps a page fresh by fetching it again. Only the server turns text into HTML.

const PAUSE_MS = 1500;
const HIDDEN_PAUSE_MS = 10000;
// A suspended server accepts connections and never answers, so no request would fail.
const SILENCE_MS = 5000;
// A connection that the network has dropped can be silent for ever, so it is given up.
const GIVE_UP_MS = 30000;
const SILENT = "The server does not answer, so this may be out of date. Is ccwatch serve suspended?";
const AWAY = "The server cannot be reached, so this may be out of date. Is ccwatch serve running?";
const WARNING_SIGN = "⚠ ";

/** The page at that address, or null, with the reason shown. */
export async function load(url, signal) {
  let page, trouble;
  const silence = setTimeout(warn, SILENCE_MS, SILENT);
  try {
    const either = AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_MS)].filter(Boolean));
    const response = await fetch(url, { signal: either, headers: { "X-Refresh": "1" } });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.status === 401) trouble = "The token has changed. Open the server's new link.";
    else if (!page.querySelector("#results, #messages"))
      trouble = page.querySelector(".empty p")?.textContent ?? "The server refused this page.";
  } catch (error) {
    trouble = error.name === "TimeoutError" ? SILENT : AWAY;
  }
  clearTimeout(silence);
  if (signal?.aborted) return null;
  warn(trouble ?? "");
  return trouble ? null : page;
}

/** Also marks the title, which is all that is seen of a tab in the background. */
function warn(trouble) {
  const banner = document.getElementById("offline");
  if (banner.textContent === trouble) return;
  banner.hidden = !trouble;
  banner.textContent = trouble;
  const title = document.title.slice(document.title.startsWith(WARNING_SIGN) ? WARNING_SIGN.length : 0);
  document.title = trouble ? WARNING_SIGN + title : title;
}

export function refresh(page, ...ids) {
  const focused = document.activeElement;
  // A part that has moved is replaced, and would fold up.
  for (const { id } of document.querySelectorAll("details[open][id]")) {
    page.getElementById(id)?.setAttribute("open", "");
  }
  for (const id of ids) patch(document.getElementById(id), page.getElementById(id));
  if (focused.id && !focused.isConnected) {
    document.getElementById(focused.id)?.focus({ preventScroll: true });
  }
  document.title = page.title;
}

/** Changes only what differs, so that focus, selection and unfolded parts stay. */
export function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE || old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, at) => (olds[at] ? patch(olds[at], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

export async function repeat(step) {
  let wake;
  document.addEventListener("visibilitychange", () => wake());
  for (;;) {
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, document.hidden ? HIDDEN_PAUSE_MS : PAUSE_MS);
    });
    await step();
  }
}
