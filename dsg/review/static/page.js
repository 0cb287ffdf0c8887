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

/** Resolves to the response, or to null once the problem has been shown. */
export async function request(address, options) {
  const headers = { "X-Language": document.documentElement.lang };
  const response = await fetch(address, { headers, ...options }).catch(() => null);
  if (!response?.ok) complain(response ? await response.text() : document.body.dataset.unreachable);
  return response?.ok ? response : null;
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
    form.reset();
  });
}

function remember(name, value) {
  document.cookie = `${name}=${encodeURIComponent(value)}; SameSite=Lax`;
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

// A key presses the visible control that names it in `data-key`.
const keysOn = $("#keys-on");
keysOn.checked = !document.cookie.includes("keys=off");
keysOn.addEventListener("change", () => remember("keys", keysOn.checked ? "on" : "off"));
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "Enter" && !event.shiftKey && target.matches("dialog :is(textarea, select, [type=radio])")) {
    event.preventDefault();
    return target.form.requestSubmit();
  }
  if (!keysOn.checked || $("dialog[open]") || target.matches("input, textarea, select")) return;
  if (key === "Enter" && target.matches("a, button, summary")) return;
  const control = $$("[data-key]").find((own) => own.dataset.key.toLowerCase() === key.toLowerCase() && own.offsetParent);
  // A key that is held down must not decide a row of findings.
  if (!control || (event.repeat && !control.dataset.moves)) return;
  event.preventDefault();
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
