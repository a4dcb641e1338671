// What is typed but not yet sent, by repository. Every tab of the board sees the same.

const named = (name) => `foundry:${document.body.dataset.repository}:${name}`;
// What a full or disabled storage did not take lasts as long as the page.
const unsaved = new Map();

export function load(name) {
  try {
    return unsaved.get(name) ?? JSON.parse(localStorage.getItem(named(name)));
  } catch {
    return null;
  }
}

export function save(name, value) {
  try {
    value.length ? localStorage.setItem(named(name), JSON.stringify(value)) : localStorage.removeItem(named(name));
    unsaved.delete(name);
  } catch {
    unsaved.set(name, value);
  }
}
