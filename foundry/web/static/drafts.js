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

// One that was edited while it was being sent stays.
export function forgetDrafts(form, sent) {
  for (const field of fields(form)) if (field.value === sent[field.name]) save(name(field), (field.value = ""));
}
