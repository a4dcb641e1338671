// What is typed but not yet sent, by repository. Every tab of the board sees the same.

const named = (name) => `foundry:${document.body.dataset.repository}:${name}`;

export const load = (name) => JSON.parse(localStorage.getItem(named(name)));

export function save(name, value) {
  value?.length ? localStorage.setItem(named(name), JSON.stringify(value)) : localStorage.removeItem(named(name));
}
