// New interviews: choosing files, saying who the participant is, and following the work.

import { $, $$, complain, fresh, onClick, oneStep, request, upload } from "./page.js";

let waiting;

/** Replaces only the cards that have moved on, so that a half-filled form stays as it is. */
async function update() {
  clearTimeout(waiting);
  const list = await fresh("#uploads");
  if (!list) return;
  const cards = [...list.children];
  for (const old of $$("#uploads > *")) if (!cards.some(({ id }) => id === old.id)) old.remove();
  for (const card of cards.reverse()) {
    const old = document.getElementById(card.id);
    if (old?.dataset.stage === card.dataset.stage) continue;
    old ? old.replaceWith(card) : $("#uploads").prepend(card);
    if (!document.activeElement.closest("form, dialog")) $("input, a", card)?.focus();
  }
  clearTimeout(waiting);
  if ($("#uploads [data-working]")) waiting = setTimeout(update, 500);
}

function send(address, options) {
  oneStep(async () => {
    if (!(await request(address, options))) return;
    complain("");
    document.activeElement.blur();
    await update();
  });
}

$("#file").addEventListener("change", async ({ target }) => {
  await upload([...target.files]);
  target.value = "";
});
document.addEventListener("uploaded", update);
document.addEventListener("submit", (event) => {
  if (!event.target.closest("#uploads")) return;
  event.preventDefault();
  const fields = new FormData(event.target);
  const body = JSON.stringify({ ...Object.fromEntries(fields), participant: fields.getAll("participant") });
  send(event.target.getAttribute("action"), { method: "POST", body });
});
onClick("[data-discards]", (button) => send(button.dataset.discards, { method: "DELETE" }));

update();
