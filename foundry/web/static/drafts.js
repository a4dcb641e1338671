// A field with `data-draft` keeps its text across a reload, until its form has been sent.
import { load, save } from "./storage.js";

const fields = (within) => within.querySelectorAll("textarea[data-draft]");
const name = (field) => `draft:${field.dataset.draft}`;

function restore() {
  for (const field of fields(document)) {
    const text = load(name(field)) ?? "";
    if (field.value !== text) field.value = text;
  }
}

document.addEventListener("input", ({ target }) => target.dataset.draft && save(name(target), target.value));
document.addEventListener("drawn", restore);
addEventListener("storage", restore);

export function forgetDrafts(form) {
  for (const field of fields(form)) save(name(field), (field.value = ""));
}
