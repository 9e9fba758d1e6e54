// An element's data-key is the key that works it. j and k go through those with data-item.

function move(step) {
  const items = [...document.querySelectorAll("[data-item]")];
  const at = items.indexOf(document.activeElement);
  const inSight = items.find((item) => item.getBoundingClientRect().top >= 0);
  (at < 0 ? inSight : items[at + step])?.focus();
}

function work(key) {
  const element = [...document.querySelectorAll("[data-key]")].find((e) => e.dataset.key === key);
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (element?.matches("input")) element.select();
  else if (element) element.click();
  else if (key === "/") document.querySelector(".top [href^='/search']").click();
  else return false;
  return true;
}

export function listenToKeys() {
  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (!target.matches("input, select")) {
      if (work(key)) event.preventDefault();
    } else if (key === "Escape") {
      event.preventDefault();
      target.blur();
    } else if (key === "ArrowDown" && target.type === "search") {
      event.preventDefault();
      move(1);
    }
  });
}
