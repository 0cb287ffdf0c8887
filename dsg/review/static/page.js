// What every screen shares: keys, dialogs, the reviewer's name, messages, and dropped files.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

/** Handles a click on anything that matches, also after the page's content has been replaced. */
export function onClick(selector, handle) {
  document.addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (target) handle(target, event);
  });
}

let fading;
export function announce(text) {
  $("#done").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => ($("#done").textContent = ""), 1800);
}

/** A problem stays until the next step succeeds. In a dialog it stands beside what was typed. */
export function complain(text) {
  for (const place of $$("#problem, dialog .problem")) place.textContent = "";
  ($("dialog[open] .problem") ?? $("#problem")).textContent = text;
}

/** Resolves to the response, or to null once the problem has been shown. The caller deals with status `expected`. */
export async function request(address, options, expected) {
  const headers = { "X-Language": document.documentElement.lang };
  const response = await fetch(address, { headers, ...options }).catch(() => null);
  if (response && (response.ok || response.status === expected)) return response;
  complain(response ? await response.text() : document.body.dataset.unreachable);
  return null;
}

/** The element as the server would now send it. */
export async function fresh(selector, address = location.href) {
  const response = await request(address);
  return response && $(selector, new DOMParser().parseFromString(await response.text(), "text/html"));
}

export function show(dialog) {
  $(".problem", dialog).textContent = "";
  dialog.showModal();
}

/** `save` gets the form's fields. The dialog stays open, with what was typed, unless it answers true. */
export function onSubmit(id, save) {
  const form = $(`#${id} form`);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!(await save(Object.fromEntries(new FormData(form))))) return;
    form.parentElement.close();
    enter("typing", TYPING_PAUSE_MS);
    settle();
    form.reset();
  });
}

/** The page's port and path are new at each start, so only a cookie for the whole host outlasts one. */
function remember(name, value) {
  document.cookie = `dsg_${name}=${encodeURIComponent(value)}; SameSite=Lax; Path=/; Max-Age=${365 * 24 * 3600}`;
}

/** Asks for it the first time. Empty if the reviewer will not say. */
export async function reviewerName() {
  if (!$("#reviewer").dataset.name) {
    show($("#name-dialog"));
    await new Promise((resolve) => $("#name-dialog").addEventListener("close", resolve, { once: true }));
  }
  return $("#reviewer").dataset.name;
}

onSubmit("name-dialog", ({ name }) => {
  $("#reviewer").textContent = $("#reviewer").dataset.name = $("#name-dialog input").defaultValue = name.trim();
  // For this start of the page it outranks the name that the command gave.
  document.cookie = `reviewer=${encodeURIComponent(name.trim())}; SameSite=Lax`;
  remember("reviewer", name.trim());
  return true;
});
onClick("[data-opens]", (button) => show($(`#${button.dataset.opens}`)));
onClick("[data-closes]", (button) => button.closest("dialog").close());
onClick("#problem", () => complain(""));
onClick("[data-language]", (button) => {
  remember("language", button.dataset.language);
  location.reload();
});

// One action makes one step. While the screen settles after a change, nothing can be decided: what it now shows has
// not been read. After a dialog, keys rest until the typing pauses.
const SETTLING_MS = 450;
const TYPING_PAUSE_MS = 1200;
const timers = {};
const isIn = (state) => document.body.classList.contains(state);

function enter(state, milliseconds) {
  document.body.classList.add(state);
  clearTimeout(timers[state]);
  timers[state] = setTimeout(() => document.body.classList.remove(state), milliseconds);
}

export const settle = () => enter("settling", SETTLING_MS);

/** Runs `work` unless other work is under way, and then lets the screen settle. */
export async function oneStep(work) {
  if (isIn("working")) return false;
  document.body.classList.add("working");
  try {
    return await work();
  } finally {
    settle();
    document.body.classList.remove("working");
  }
}

function stopExtraClick(event) {
  const control = event.target.closest("button:not([data-moves]), a, dialog label.choice");
  const isTooSoon = (isIn("working") || isIn("settling")) && !control?.closest("dialog");
  if (!control || !(isTooSoon || event.detail > 1)) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}
document.addEventListener("click", stopExtraClick, { capture: true });

// A key presses the visible control that names it in `data-key`.
const keysOn = $("#keys-on");
keysOn.checked = !document.cookie.includes("dsg_keys=off");
keysOn.addEventListener("change", () => remember("keys", keysOn.checked ? "on" : "off"));
let shortcut;

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const isField = target.matches("input, textarea, select");
  if (event.isComposing) return;
  // A held key acts once, also if that opened a dialog. Only moving about and writing repeat.
  if (!event.repeat) shortcut = undefined;
  else if (key === shortcut || (key === "Enter" && !target.matches("textarea"))) return event.preventDefault();

  const saves = event.ctrlKey || event.metaKey ? "dialog form *" : "dialog :is(select, [type=radio], [inputmode=none])";
  if (key === "Enter" && target.matches(saves)) {
    event.preventDefault();
    return target.closest("form").requestSubmit();
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (isIn("typing") && (key.length === 1 || key === "Enter")) {
    enter("typing", TYPING_PAUSE_MS);
    if ($("dialog[open]") || isField) return;
    announce(document.body.dataset.typing);
    return event.preventDefault();
  }
  if (!keysOn.checked || $("dialog[open]") || isField || (key === "Enter" && target.matches("a, button, summary"))) return;
  const control = $$("[data-key]").find((named) => named.dataset.key.toLowerCase() === key.toLowerCase() && named.offsetParent);
  if (!control || (event.shiftKey && key.startsWith("Arrow"))) return;
  event.preventDefault();
  if (!control.dataset.moves && event.repeat) return;
  if (!control.dataset.moves) shortcut = key;
  control.matches("input") ? control.focus() : control.click();
});

export async function upload(files) {
  const problems = [];
  for (const file of files) {
    document.body.classList.add("sending");
    // Asked first, since a browser cannot hear a refusal while it is still sending.
    const about = new URLSearchParams({ name: file.name, size: file.size });
    const sent = (await request(`uploads/check?${about}`)) && (await request(`uploads?${about}`, { method: "PUT", body: file }));
    if (!sent) problems.push($("#problem").textContent);
  }
  document.body.classList.remove("sending");
  complain(problems.join("\n"));
  if (document.body.matches(".uploads-page")) document.dispatchEvent(new Event("uploaded"));
  else if (!problems.length) location.href = "uploads";
}

const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
document.addEventListener("dragover", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
document.addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
document.addEventListener("drop", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  upload([...event.dataTransfer.files]);
});
