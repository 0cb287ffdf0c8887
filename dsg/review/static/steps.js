// Moving between an interview's items, their quotations, and the words in the transcript.

import { $, $$, onClick } from "./page.js";

export const current = () => $(".step:not([hidden])");
const panels = (name) => $$(`.step[data-step="${name}"]`);
const panelOf = (quotation) => document.getElementById(`step-${quotation}`);

function reveal(words) {
  words?.closest("details")?.setAttribute("open", "");
  words?.scrollIntoView({ block: "center", container: "nearest" });
}

export function goTo(panel, { quietly = false } = {}) {
  for (const other of $$(".step")) other.hidden = other !== panel;
  for (const marked of $$(".current")) marked.classList.remove("current");
  const marks = $$(`#transcript [data-quotation~="${panel.id.slice("step-".length)}"]`);
  const item = $$(`.item[data-goes="${panel.dataset.step}"]`);
  for (const marked of [...marks, ...item]) marked.classList.add("current");
  if (quietly) return;
  $("h3", panel).focus({ preventScroll: true });
  reveal(marks[0]);
  // Where the panes are stacked, the decision must be in sight too.
  $("#dock").scrollIntoView({ block: "nearest" });
}

export const goToStep = (name) => goTo(panels(name)[0] ?? current());

/** The next undecided item after this one. An open flag comes before all, and signing comes when none is left. */
export function nextWaiting(after) {
  const all = $$(".step");
  const ahead = $("#resolve") ? all : [...all.slice(all.indexOf(panels(after).at(-1)) + 1), ...all];
  return ahead.find((panel) => "waiting" in panel.dataset) ?? $("#step-sign");
}

/** Of a turn's findings, the one that shares the most pairs of letters with the sentence that cites it. */
export function goToTurn(turn, sentence = "") {
  const pairs = (text) => new Set([...text.toLowerCase()].map((letter, at, letters) => letter + letters[at + 1]));
  const cited = pairs(sentence);
  const likeness = (panel) => {
    const share = (found) => [...found].filter((pair) => cited.has(pair)).length / found.size;
    return share(pairs($(".context b", panel).textContent)) + share(pairs($("h3", panel).firstChild.textContent));
  };
  const [best] = $$(`.step[data-turn="${turn}"]`).sort((one, other) => likeness(other) - likeness(one));
  goTo(best ?? $("#step-reading"));
  if (best) return;
  $(`#turn-${turn}`)?.classList.add("current");
  $(`#turn-${turn}`)?.closest("details")?.setAttribute("open", "");
  $(`#turn-${turn}`)?.scrollIntoView({ block: "start", container: "nearest" });
}

onClick("[data-goes]", (button) => goToStep(button.dataset.goes));
onClick("[data-moves]", ({ dataset }) => {
  const name = current().dataset.step;
  if (!name) return goTo(nextWaiting());
  const names = [...new Set($$(".step[data-step]").map((panel) => panel.dataset.step))];
  const step = Number(dataset.moves);
  if ("within" in dataset) goTo(panels(name)[panels(name).indexOf(current()) + step]);
  else goToStep(names[names.indexOf(name) + step]);
});
onClick("[data-quotation]", (words, event) => {
  event.preventDefault();
  if (!(words.matches("mark") && !getSelection().isCollapsed)) goTo(panelOf(words.dataset.quotation.split(" ")[0]));
});
onClick(".sentence a", (link, event) => {
  event.preventDefault();
  goToTurn(link.hash.slice("#turn-".length), link.closest(".sentence").firstChild.textContent);
});
