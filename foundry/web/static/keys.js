// The keyboard. No single key does anything that could not be undone.
import { commentOn } from "./comments.js";

const STEPS = "a.run, #diff .file[open] .line:not(.hunk)";
const FILES = "#diff .file > summary";

// Focuses the next match after whatever has the focus, or the one before it.
function move(selector, forward) {
  const all = [...document.querySelectorAll(selector)];
  const from = document.activeElement;
  const side = forward ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const at = all.indexOf(from);
  const beyond = (each) => from.compareDocumentPosition(each) & side;
  const next = at >= 0 ? all[at + (forward ? 1 : -1)] : forward ? all.find(beyond) : all.findLast(beyond);
  if (!next) return;
  if (next.matches(".line")) next.tabIndex = -1;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: selector === FILES ? "start" : "nearest" });
}

const KEYS = {
  j: () => move(STEPS, true),
  k: () => move(STEPS, false),
  n: () => move(FILES, true),
  p: () => move(FILES, false),
  c: () => commentOn(document.activeElement),
  r: () => document.querySelector(".compose textarea")?.focus(),
};

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target.matches("textarea, input, select")) {
    if (key === "Escape") target.blur();
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) target.form?.querySelector("button[data-do]:not([data-option])").click();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey) && Object.hasOwn(KEYS, key)) {
    event.preventDefault();
    KEYS[key]();
  }
});
