// The dialog that adds or changes a finding. The server counts characters, and JavaScript counts UTF-16 units.

import { $, $$, complain, onClick, show } from "./page.js";
import { current } from "./steps.js";

const form = $("#finding-dialog form");
const fields = Object.fromEntries($$("[name]", form).map(({ name }) => [name, form.elements.namedItem(name)]));
const turnText = (turn) => $(`.words[data-turn="${turn}"]`)?.textContent ?? "";
const characters = (text) => [...text].length;
const units = (text, count) => [...text].slice(0, count).join("").length;
// The rejection of the finding that is being changed, and the parts of a selection that spans several turns.
let replaced, spanned;

/** What is selected in the transcript: a part of each turn that it touches, and whether it touches a question. */
function selected() {
  const selection = getSelection();
  if (selection.isCollapsed) return { parts: [], hasQuestion: false };
  const range = selection.getRangeAt(0);
  const partOf = (words) => {
    const offset = (node, at, outside) => {
      if (!words.contains(node)) return outside;
      const before = new Range();
      before.setStart(words, 0);
      before.setEnd(node, at);
      return before.toString().length;
    };
    const start = offset(range.startContainer, range.startOffset, 0);
    const end = offset(range.endContainer, range.endOffset, words.textContent.length);
    return words.textContent.slice(start, end).trim() ? [{ turn: words.dataset.turn, start, end }] : [];
  };
  const touched = (selector) => $$(selector).filter((words) => range.intersectsNode(words)).flatMap(partOf);
  return { parts: touched(".said .words"), hasQuestion: touched(".said .question [lang]").length > 0, range };
}

function quoted({ turn, start, end }) {
  const text = turnText(turn);
  if (!text.slice(start, end).trim()) [start, end] = [0, text.length];
  const words = text.slice(start, end).trim();
  start = characters(text.slice(0, text.indexOf(words, start)));
  return { turn: Number(turn), start, end: start + characters(words), words };
}

function chosenWords() {
  const { selectionStart: start, selectionEnd: end } = fields.text;
  return (spanned ?? [{ turn: fields.turn.value, start, end }]).map(quoted);
}

function showChosen() {
  $("#selected").textContent = chosenWords().map(({ words }) => words).join("\n");
}

function showTurn(start = 0, end = 0) {
  fields.text.value = turnText(fields.turn.value);
  fields.text.setSelectionRange(start, end);
  showChosen();
}

/** Keeps the meaning as far as the item allows. A level of self-harm is never chosen for the reviewer. */
function showMeanings(meaning) {
  const kind = fields.item.value === "self_harm" ? "self_harm" : "others";
  for (const choice of $$("[data-for]", form)) choice.hidden = $("input", choice).disabled = choice.dataset.for !== kind;
  if (kind === "others") meaning = (meaning || "reported now none").replace(/\w+$/, "none");
  for (const radio of fields.meaning) radio.checked = !radio.disabled && radio.value === meaning;
}

function open(parts, { item = "", meaning = "", hasQuestion = false }, focus) {
  spanned = parts.length > 1 ? parts : null;
  for (const label of $$("[data-one-turn]", form)) label.hidden = Boolean(spanned);
  $("#without-question").hidden = !hasQuestion;
  fields.turn.value = parts[0].turn;
  fields.item.value = item;
  showTurn(parts[0].start, parts[0].end);
  showMeanings(meaning);
  show(form.parentElement);
  focus.focus();
}

/** What the dialog's fields ask for. */
export function findingChanges({ item, meaning }) {
  const [status, time, level] = meaning.split(" ");
  const added = chosenWords().map((words) => ({ action: "add", ...words, item, status, time, level }));
  return replaced ? [replaced, ...added] : added;
}

onClick("#add, #add-here", () => {
  const { parts, hasQuestion } = selected();
  if (hasQuestion && !parts.length) return complain($("#add").dataset.unquotable);
  replaced = null;
  $("#add-here").hidden = true;
  const turn = current().dataset.turn ?? $(".said.current .words")?.dataset.turn ?? 1;
  open(parts.length ? parts : [{ turn }], { hasQuestion }, parts.length ? fields.item : fields.turn);
});
onClick("[data-replaces]", (button) => {
  replaced = JSON.parse(button.dataset.replaces);
  const { turn, item, status, time, level } = replaced;
  const [start, end] = [replaced.start, replaced.end].map((count) => units(turnText(turn), count));
  open([{ turn, start, end }], { item, meaning: `${status} ${time} ${level}` }, fields.item);
});
fields.turn.addEventListener("input", () => showTurn());
fields.item.addEventListener("change", () => showMeanings(fields.meaning.value));
// Not `readonly`, which would hide the caret that the keyboard selects with.
fields.text.addEventListener("beforeinput", (event) => event.preventDefault());
fields.text.addEventListener("input", () => showTurn());

document.addEventListener("selectionchange", () => {
  if (form.parentElement.open) return showChosen();
  const [button, pane, { parts, range }] = [$("#add-here"), $("#transcript"), selected()];
  button.hidden = !parts.length;
  if (button.hidden) return;
  const [words, frame] = [range.getBoundingClientRect(), pane.getBoundingClientRect()];
  button.style.top = `${words.bottom - frame.top + pane.scrollTop + 8}px`;
  button.style.left = `${Math.max(0, Math.min(words.left - frame.left, pane.clientWidth - button.offsetWidth - 8))}px`;
});
// Pressing a button would otherwise end the selection before the click arrives.
document.addEventListener("pointerdown", (event) => event.target.closest("#add, #add-here") && event.preventDefault());
