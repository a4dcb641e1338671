// Comments on lines of the diff. They are saved as they are typed, and go to the builder as one follow-up.
import { load, save } from "./storage.js";

const diff = () => document.getElementById("diff");
const tray = () => document.getElementById("tray");
const name = () => `comments:${diff().dataset.run}`;
const all = () => (diff() && load(name())) || [];
const CODE_KEPT = 200;
// By id. A box outlives the diff that it is in, and so keeps its caret.
const boxes = new Map();

export const comments = () => all().filter((each) => each.text.trim());

export function forgetComments(sent) {
  if (!sent.length) return;
  // One that was edited while it was being sent stays.
  save(name(), comments().filter((each) => !sent.some(({ id, text }) => id === each.id && text === each.text)));
  draw();
}

function placeOf(line) {
  const removed = line.classList.contains("removed");
  return {
    path: line.closest(".file").dataset.path,
    line: Number(removed ? line.dataset.old : line.dataset.new),
    removed,
    code: line.querySelector("code").textContent.slice(0, CODE_KEPT).toWellFormed(),
  };
}

// Nothing, if the line has changed since the comment was made.
function lineOf(comment) {
  const file = [...diff().querySelectorAll(".file")].find((each) => each.dataset.path === comment.path);
  const line = file?.querySelector(comment.removed ? `.removed[data-old="${comment.line}"]` : `[data-new="${comment.line}"]`);
  return line && placeOf(line).code === comment.code ? line : null;
}

export function commentOn(line) {
  if (!tray() || !line.matches("#diff .line:not(.hunk)")) return;
  let comment = all().find((each) => lineOf(each) === line);
  if (!comment) save(name(), [...comments(), (comment = { id: crypto.randomUUID(), ...placeOf(line), text: "" })]);
  draw();
  document.getElementById(comment.id).querySelector("textarea").focus();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function remove(comment) {
  save(name(), all().filter((each) => each.id !== comment.id));
  draw();
}

const removal = (comment) => element("button", { type: "button", className: "plain", onclick: () => remove(comment) }, "Remove");

function box(comment) {
  const field = element("textarea", {
    rows: 2,
    placeholder: "What should change here?",
    ariaLabel: `Comment on ${comment.path}, line ${comment.line}`,
    oninput() {
      save(name(), all().map((each) => (each.id === comment.id ? { ...each, text: field.value } : each)));
      drawTray();
    },
    onkeydown(event) {
      if (event.key !== "Escape" && !(event.key === "Enter" && (event.ctrlKey || event.metaKey))) return;
      lineOf(comment)?.focus();
      field.blur();
      if (!field.value.trim()) remove(comment);
    },
  });
  const quoted = element("p", {}, `On ${comment.path}:${comment.line}, which has changed since: `, element("code", {}, comment.code));
  return element("div", { id: comment.id, className: "comment" }, quoted, field, removal(comment));
}

function drawTray() {
  const written = comments();
  tray().hidden = !written.length;
  tray().querySelector(".label").textContent = `${written.length} comment${written.length === 1 ? "" : "s"}, not sent yet`;
  const row = (each) => {
    const place = `${each.path}:${each.line}${lineOf(each) ? "" : " (the line has changed)"}`;
    return element("li", {}, element("code", {}, place), element("span", { className: "peek" }, each.text), removal(each));
  };
  tray().querySelector("ul").replaceChildren(...written.map(row));
}

function draw() {
  if (!diff()) return;
  const known = tray() ? all() : [];
  diff().classList.toggle("commentable", Boolean(tray()));
  for (const [id, old] of boxes) if (!known.some((each) => each.id === id)) old.remove(), boxes.delete(id);
  for (const comment of known) {
    if (!boxes.has(comment.id)) boxes.set(comment.id, box(comment));
    const shown = boxes.get(comment.id);
    if (!shown.isConnected) {
      const line = lineOf(comment);
      shown.classList.toggle("outdated", !line);
      if (line) line.after(shown);
      else (diff().querySelector(".diff") ?? diff()).prepend(shown);
    }
    const field = shown.querySelector("textarea");
    if (field.value !== comment.text) field.value = comment.text;
  }
  if (tray()) drawTray();
}

// A click on the code itself is for selecting it.
document.addEventListener("click", ({ target }) => target.matches(".line") && commentOn(target));
document.addEventListener("drawn", draw);
addEventListener("storage", draw);
