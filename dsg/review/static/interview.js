// One interview. The server draws everything; this sends a decision, and shows the page as it then stands.

import { findingChanges } from "./finding.js";
import { $, $$, announce, complain, fresh, onClick, onSubmit, oneStep, request, reviewerName, settle, show } from "./page.js";
import { current, goTo, goToStep, goToTurn, nextWaiting } from "./steps.js";

const [READING_AGAIN, REASON_NEEDED] = [202, 428];

async function redraw() {
  const page = await fresh("body");
  if (!page) return;
  const scrolled = $$(".pane").map((pane) => pane.scrollTop);
  const [focused, panel, isUnfolded] = [document.activeElement.id, current(), $("#set-aside")?.open];
  for (const part of ["main", "#flagged-words"]) $(part).replaceWith($(part, page));
  if (isUnfolded) $("#set-aside")?.setAttribute("open", "");
  goTo(document.getElementById(panel.id) ?? $(`.step[data-step="${panel.dataset.step}"]`), { quietly: true });
  $$(".pane").forEach((pane, index) => (pane.scrollTop = scrolled[index]));
  (document.getElementById(focused) ?? $("h3", current())).focus({ preventScroll: true });
}

// An undo that waits for its reason, and whether a decision waits for the reviewer's name.
let withdrawn, awaited;

/** Resolves to whether the step was saved. `then` says where to go afterwards. */
async function decide(changes, then = () => {}) {
  awaited = true;
  const by = await reviewerName();
  awaited = false;
  if (!by) return false;
  return oneStep(async () => {
    const { id, report, corrections, saved } = $("main").dataset;
    const body = JSON.stringify({ by, changes, report, corrections: Number(corrections) });
    const response = await request(`corrections?${new URLSearchParams({ id })}`, { method: "POST", body }, REASON_NEEDED);
    if (response?.status === REASON_NEEDED) {
      withdrawn = changes;
      show($("#withdraw-dialog"));
      return false;
    }
    if (response?.status === READING_AGAIN) return location.assign("uploads");
    await redraw();
    if (!response) return false;
    // A dialog keeps the focus until it has closed.
    $("dialog[open]")?.close();
    complain("");
    announce(saved);
    then();
    return true;
  });
}

onClick("[data-changes]", ({ dataset }) => {
  const name = current().dataset.step;
  const changes = JSON.parse(dataset.changes);
  decide(changes, () => {
    if ("advances" in dataset) goTo(nextWaiting(name));
    // Rejected words go last, so this shows the best that are left.
    else if (dataset.returns || changes[0].action === "reject") goToStep(dataset.returns || name);
  });
});
onClick("#print", () => print());
onClick("#speakers", (button) => {
  button.ariaPressed = String(button.ariaPressed !== "true");
  $("#set-aside")?.setAttribute("open", "");
});
onClick("#reassign", () => {
  const changes = $$(".reassign :checked").map(({ value }) => JSON.parse(value));
  if (changes.length) decide(changes);
});

/** Renames or removes the interview, and then leaves its address. */
function change(options, address) {
  return oneStep(async () => (await request(location.href, options)) && location.replace(address));
}
onSubmit("rename-dialog", ({ name }) => {
  return change({ method: "PATCH", body: JSON.stringify({ name }) }, `interview?${new URLSearchParams({ id: name.trim() })}`);
});
onSubmit("remove-dialog", () => change({ method: "DELETE" }, "./"));

const onwards = () => goTo(nextWaiting("self_harm"));
onSubmit("note-dialog", ({ text }) => decide([{ action: "note", text }]));
onSubmit("judge-dialog", ({ judgement }) => decide([JSON.parse(judgement)], onwards));
onSubmit("resolve-dialog", ({ judgement, text }) => decide([JSON.parse(judgement), { action: "resolve", text }], onwards));
onSubmit("withdraw-dialog", ({ text }) => decide(withdrawn.map((undo) => ({ ...undo, reason: text }))));
onSubmit("finding-dialog", (fields) => {
  const changes = findingChanges(fields);
  const { turn, start, end, item, status, time, level } = changes.at(-1);
  return decide(changes, () => goTo($(`#step-${[turn, start, end, item, status, time, level].join("-")}`)));
});

// What opened a dialog has been redrawn by the time it closes.
for (const dialog of $$("dialog")) {
  dialog.addEventListener("close", () => document.activeElement.closest("main, header, dialog[open]") || $("h3", current()).focus());
}

// Undo and the signature are the reviewer's.
$("#name-dialog").addEventListener("close", () => awaited || redraw());
// Another tab, or a run, may have changed things meanwhile.
document.addEventListener("visibilitychange", () => document.hidden || $("dialog[open]") || redraw());

const [, part, name] = location.hash.match(/^#(turn|item)-(\w+)$/) ?? [];
goTo(nextWaiting());
if (part) (part === "turn" ? goToTurn : goToStep)(name);
// The key or click that led here must not also sign.
settle();
