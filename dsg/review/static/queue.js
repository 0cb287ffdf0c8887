// The queue: searching as one types, and moving through it by key.

import { $, $$, fresh, onClick } from "./page.js";

const form = $("#filters");
let waiting;

async function update() {
  const address = `./?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  const asked = (waiting = Symbol());
  const main = await fresh("main", address);
  if (!main || asked !== waiting) return;
  for (const part of ["#results", "#tabs", "#start"]) $(part).replaceWith($(part, main));
  $("#count").textContent = $("#count", main).textContent;
  history.replaceState(null, "", address);
}

let pause;
form?.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(update, 200);
});
form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  clearTimeout(pause);
  await update();
  $("#results .interview")?.focus();
});

onClick("[data-moves]", (button) => {
  const links = $$("#results .interview");
  const at = links.indexOf(document.activeElement);
  links[at < 0 ? 0 : at + Number(button.dataset.moves)]?.focus();
});
onClick("#results tr:has(.interview)", (row, event) => {
  if (!event.target.closest("a") && getSelection().isCollapsed) $(".interview", row).click();
});
