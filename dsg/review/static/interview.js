// One interview. The server draws everything; this sends a decision, and shows the page as it then stands.

import { $, $$, announce, complain, fresh, onClick, onSubmit, request, reviewerName, show } from "./page.js";

let current;

function goTo(step, { quietly = false } = {}) {
  current = step.id;
  for (const own of $$(".step")) own.hidden = own !== step;
  const name = step.id.slice("step-".length);
  for (const own of $$("#transcript .current")) own.classList.remove("current");
  const marks = $$(`mark[data-steps~="${name}"], .tag[data-step="${name}"]`);
  for (const own of marks) own.classList.add("current");
  if (quietly) return;
  $("h3", step).focus({ preventScroll: true });
  marks[0]?.scrollIntoView({ block: "center", container: "nearest" });
}

/** The next undecided step from this one on. Signing comes only when none is left. */
function nextOpen(from) {
  const steps = $$(".step:not(#step-sign)");
  const ahead = [...steps.slice(Math.max(0, steps.indexOf(from))), ...steps];
  return ahead.find((step) => "open" in step.dataset) ?? $("#step-sign");
}

const step = (id = current) => document.getElementById(id);

async function redraw() {
  const main = await fresh("main");
  if (!main) return;
  const scrolled = $$(".pane").map((pane) => pane.scrollTop);
  const focused = document.activeElement.id;
  $("main").replaceWith(main);
  goTo(step() ?? nextOpen(), { quietly: true });
  $$(".pane").forEach((pane, index) => (pane.scrollTop = scrolled[index]));
  (document.getElementById(focused) ?? $("h3", step())).focus({ preventScroll: true });
}

/** Keys that are pressed meanwhile do nothing, so that a decision is never about words not yet shown. */
async function decide(changes) {
  if ($("main").ariaBusy) return false;
  const by = await reviewerName();
  if (!by) return false;
  const { id, report, corrections, saved } = $("main").dataset;
  $("main").ariaBusy = "true";
  const response = await request(`corrections?${new URLSearchParams({ id })}`, {
    method: "POST",
    body: JSON.stringify({ by, changes, report, corrections: Number(corrections) }),
  });
  if (response) {
    complain("");
    announce(saved);
  }
  await redraw();
  $("main").ariaBusy = null;
  return Boolean(response);
}

/** A dialog keeps the focus until it has closed. */
function thenGoTo(dialog, choose) {
  dialog.addEventListener("close", () => goTo(choose()), { once: true });
  return true;
}

onClick("[data-changes]", async (button) => {
  if (!(await decide(JSON.parse(button.dataset.changes)))) return;
  if ("advances" in button.dataset) goTo(nextOpen(step()));
  else if (button.dataset.returns) goTo(step(`step-${button.dataset.returns}`) ?? step());
});
onClick("[data-moves]", (button) => {
  const steps = $$(".step");
  goTo(steps[steps.indexOf(step()) + Number(button.dataset.moves)] ?? step());
});
onClick("[data-step]", (button) => goTo(step(`step-${button.dataset.step}`)));
onClick("mark", (mark) => getSelection().isCollapsed && goTo(step(`step-${mark.dataset.steps.split(" ")[0]}`)));
onClick("#print", () => print());

onSubmit("note-dialog", ({ text }) => decide([{ action: "note", text }]));
onSubmit("resolve-dialog", async ({ text }) => {
  return (await decide([{ action: "resolve", text }])) && thenGoTo($("#resolve-dialog"), nextOpen);
});

let item;
onClick("[data-item]", (button) => {
  item = button.dataset.item;
  $("#status-dialog h2").textContent = button.dataset.title;
  $("#status-dialog form").elements.status.value = button.dataset.status;
  show($("#status-dialog"));
  $("#status-dialog :checked").focus();
});
onSubmit("status-dialog", ({ status }) => decide([{ action: "status", item, status }]));

// What opened a dialog has been redrawn by the time it closes.
for (const dialog of $$("dialog")) {
  dialog.addEventListener("close", () => document.activeElement.closest("main, header, dialog[open]") || $("h3", step()).focus());
}

// Adding a finding. The server counts characters, and JavaScript counts UTF-16 units.

const form = $("#finding-dialog form");
const fields = Object.fromEntries($$("[name]", form).map(({ name }) => [name, form.elements.namedItem(name)]));
const turnText = (turn) => $(`.words[data-turn="${turn}"]`)?.textContent ?? "";
const characters = (text) => [...text].length;
const units = (text, count) => [...text].slice(0, count).join("").length;
let replaced;

/** The part of the selection that lies in the participant's words, within one turn. */
function selectedWords() {
  const selection = getSelection();
  if (selection.isCollapsed) return null;
  const range = selection.getRangeAt(0);
  for (const words of $$(".words[data-turn]").filter((own) => range.intersectsNode(own))) {
    const offset = (node, at, outside) => {
      if (!words.contains(node)) return outside;
      const before = new Range();
      before.setStart(words, 0);
      before.setEnd(node, at);
      return before.toString().length;
    };
    const start = offset(range.startContainer, range.startOffset, 0);
    const end = offset(range.endContainer, range.endOffset, words.textContent.length);
    if (start < end) return { turn: words.dataset.turn, start, end, range };
  }
  return null;
}

function chosenWords() {
  const text = turnText(fields.turn.value);
  let { selectionStart: start, selectionEnd: end } = fields.text;
  if (!text.slice(start, end).trim()) [start, end] = [0, text.length];
  const chosen = text.slice(start, end);
  const words = chosen.trim();
  start = characters(text.slice(0, start + chosen.indexOf(words)));
  return { turn: Number(fields.turn.value), start, end: start + characters(words), words };
}

function showTurn(start = 0, end = 0) {
  fields.text.value = turnText(fields.turn.value);
  fields.text.setSelectionRange(start, end);
  $("#selected").textContent = chosenWords().words;
}

function showMeanings(meaning) {
  const kind = fields.item.value === "self_harm" ? "self_harm" : "others";
  for (const choice of $$("[data-for]", form)) choice.hidden = $("input", choice).disabled = choice.dataset.for !== kind;
  // A level of self-harm is never chosen for the reviewer.
  meaning ??= kind === "others" ? "reported now none" : "";
  for (const radio of fields.meaning) radio.checked = !radio.disabled && radio.value === meaning;
}

function openFinding({ turn, start, end, item = "", meaning }, focus) {
  fields.turn.value = turn;
  fields.item.value = item;
  showTurn(start, end);
  showMeanings(meaning);
  show(form.parentElement);
  focus.focus();
}

onClick("#add, #add-here", () => {
  replaced = null;
  $("#add-here").hidden = true;
  const selected = selectedWords();
  openFinding(selected ?? { turn: step().dataset.turn ?? 1 }, selected ? fields.item : fields.turn);
});
onClick("[data-replaces]", (button) => {
  replaced = JSON.parse(button.dataset.replaces);
  const { turn, start, end, item, status, time, level } = replaced;
  const [from, to] = [start, end].map((count) => units(turnText(turn), count));
  openFinding({ turn, start: from, end: to, item, meaning: `${status} ${time} ${level}` }, fields.item);
});
fields.turn.addEventListener("input", () => showTurn());
fields.item.addEventListener("change", () => showMeanings());
// Not `readonly`, which would hide the caret that the keyboard selects with.
fields.text.addEventListener("beforeinput", (event) => event.preventDefault());
fields.text.addEventListener("input", () => showTurn());

onSubmit("finding-dialog", async ({ item, meaning }) => {
  const [status, time, level] = meaning.split(" ");
  const added = { action: "add", ...chosenWords(), item, status, time, level };
  const before = new Set($$(".step").map(({ id }) => id));
  if (!(await decide(replaced ? [replaced, added] : [added]))) return false;
  const made = $$(".step").find(({ id }) => !before.has(id));
  return thenGoTo(form.parentElement, () => (replaced ? nextOpen(step()) : (made ?? step())));
});

document.addEventListener("selectionchange", () => {
  if (form.parentElement.open) return void ($("#selected").textContent = chosenWords().words);
  const [button, pane, selected] = [$("#add-here"), $("#transcript"), selectedWords()];
  button.hidden = !selected;
  if (!selected) return;
  const [words, frame] = [selected.range.getBoundingClientRect(), pane.getBoundingClientRect()];
  button.style.top = `${words.bottom - frame.top + pane.scrollTop + 8}px`;
  button.style.left = `${Math.max(0, Math.min(words.left - frame.left, pane.clientWidth - button.offsetWidth - 8))}px`;
});
// Pressing a button would otherwise end the selection before the click arrives.
document.addEventListener("pointerdown", (event) => event.target.closest("#add, #add-here") && event.preventDefault());

// Playing a turn.

const player = new Audio();
let playing;

function markPlaying(turn) {
  playing = turn;
  for (const button of $$("[data-play]")) button.ariaPressed = String(button.dataset.play === turn);
}

onClick("[data-play]", async ({ dataset: { play: turn } }) => {
  player.pause();
  markPlaying(playing === turn ? undefined : turn);
  if (!playing) return;
  const response = await request(`sound?${new URLSearchParams({ id: $("main").dataset.id, turn })}`);
  if (!response) return markPlaying();
  const sound = await response.blob();
  if (playing !== turn) return;
  URL.revokeObjectURL(player.src);
  player.src = URL.createObjectURL(sound);
  player.play().catch(() => playing === turn && markPlaying());
});
player.addEventListener("ended", () => markPlaying());

// Another tab, or a run, may have changed things meanwhile.
document.addEventListener("visibilitychange", () => document.hidden || $("dialog[open]") || redraw());

goTo($("#step-sign a") ? $("#step-sign") : nextOpen());
