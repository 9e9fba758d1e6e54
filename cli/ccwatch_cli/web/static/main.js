import { listenToKeys } from "./keys.js";
import { load, refresh, repeat } from "./pages.js";
import { read } from "./reader.js";

const TYPING_PAUSE_MS = 80;
const COPIED_MS = 1500;

function switchTheme() {
  const root = document.documentElement;
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
  root.dataset.theme = next === usual ? "" : next;
  localStorage.setItem("theme", root.dataset.theme);
}

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Over plain HTTP from another machine, a page has no clipboard.
    getSelection().selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
}

function searchAsYouType(form) {
  let timer, underWay;
  const search = async () => {
    const given = [...new FormData(form)].filter(([name, value]) => value && !isUsual(name));
    const url = new URL(form.action);
    url.search = new URLSearchParams(given);
    underWay = new AbortController();
    const page = await load(url, underWay.signal);
    if (page) {
      refresh(page, ...["results", "switch"].filter((id) => page.getElementById(id)));
      history.replaceState(null, "", url);
    }
  };
  const isUsual = (name) => form.elements[name].selectedIndex === 0;
  form.addEventListener("input", () => {
    underWay?.abort();
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_PAUSE_MS);
  });
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("#theme")) switchTheme();
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-back]")) history.length > 1 ? history.back() : location.assign("/");
});
document.querySelectorAll("[data-as-you-type]").forEach(searchAsYouType);
listenToKeys();

if (document.body.dataset.view === "reader") read();
if (document.body.dataset.view === "live") {
  // It goes on out of sight, since the tab's title counts the sessions that need a person.
  repeat(async () => {
    const page = await load(location.href);
    if (page) refresh(page, "results");
  });
}
