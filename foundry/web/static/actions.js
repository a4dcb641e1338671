// Sends a form as the action that its button names.
import { forgetComments, comments } from "./comments.js";
import { forgetDrafts } from "./drafts.js";
import { refresh } from "./live.js";

const refusal = document.getElementById("refusal");
// What got no reply is sent again under the same key, so the server knows it for a repeat.
const keys = new Map();
let busy = false;

function refuse(reason) {
  // Foundry's own sentences put commands in backticks.
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  const pieces = (reason ?? "").split(/`([^`\n]+)`/);
  refusal.querySelector("p").replaceChildren(...pieces.map((piece, at) => (at % 2 ? code(piece) : piece)));
  refusal.hidden = !reason;
}

refusal.querySelector("button").onclick = () => refuse(null);

// The second click of a double click would land on whatever the first has put in the button's place.
document.addEventListener("click", (event) => event.detail > 1 && event.target.closest("[data-do]") && event.preventDefault());

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter: button } = event;
  const { do: action, confirm: doubt, ...own } = button.dataset;
  const unsent = ["merge", "discard"].includes(action) && comments().length;
  const question = unsent ? `Your comments have not been sent, and cannot be afterwards. ${doubt ?? "Merge all the same?"}` : doubt;
  const forms = [document.getElementById(form.dataset.with), form].filter(Boolean);
  // Read before the question, since the page may move on while that is open.
  const fields = Object.fromEntries(forms.flatMap((each) => [...new FormData(each)]).filter(([, value]) => value !== ""));
  if (busy || (question && !confirm(question))) return;
  const sent = action === "follow-up" ? comments() : [];
  const body = { ...fields, ...own, comments: sent };
  const asked = JSON.stringify([action, body]);
  if (!keys.has(asked)) keys.set(asked, crypto.randomUUID());
  busy = true;
  document.body.classList.add("busy");
  refuse(null);
  try {
    const reply = await fetch(`${document.body.dataset.root}/do/${action}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ ...body, key: keys.get(asked) }),
    });
    const { error, started } = await reply.json();
    keys.delete(asked);
    if (!error) forgetDrafts(form, fields), forgetComments(sent);
    if (started) return location.assign(`${document.body.dataset.root}/runs/${started}`);
    refuse(error);
    await refresh();
  } catch {
    refuse("The board did not answer, so this may not have been done. What you typed is kept. Is `foundry web` running?");
  } finally {
    busy = false;
    document.body.classList.remove("busy");
  }
});
