// What every page does. The scripts in this folder are served as one, in the order of their names.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const home = document.documentElement.dataset.home ?? ""; // the path that the token's cookie is sent to

/** Listens on the document, so that it also serves elements that come later. */
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

function whenLoaded(start) {
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
  else queueMicrotask(start); // once the rest of the script has run
}

const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

/** Keys that are not being typed into a field. `handle` returns true for one that it took. */
function onKey(handle) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches?.("input:not([type=checkbox]), select");
    if (!isTyping && !hasModifier(event) && handle(event.key, event)) event.preventDefault();
  });
}

function changeAddress(changes) {
  const address = new URL(location);
  if (!address.pathname.startsWith(home)) address.pathname = home + address.pathname;
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) address.searchParams.delete(name);
    else address.searchParams.set(name, value);
  }
  try {
    if (address.href !== location.href) history.replaceState(null, "", address);
  } catch {
    // Browsers limit how often, and where, an address may change. The page works without.
  }
}

function remember(name, value) {
  document.cookie = `tracefence_${name}=${value}; Path=/; Max-Age=31536000; SameSite=Lax`;
}

changeAddress({ token: null }); // the cookie has it now, and an address gets copied

onKey((key) => {
  if (key.length > 1) return false;
  const element = one(`[data-key="${CSS.escape(key)}"]`);
  if (element?.matches("a")) element.click();
  else element?.select();
  element?.focus();
  return element;
});
on("keydown", "input", (input, event) => event.key === "Escape" && input.blur());

on("click", "[data-language]", (button) => {
  remember("language", button.dataset.language);
  location.reload();
});

on("click", "#theme", () => {
  const page = document.documentElement.dataset;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  page.theme = (page.theme ?? system) === "dark" ? "light" : "dark";
  remember("theme", page.theme === system ? "" : page.theme);
});

on("click", ".copy", async (button) => {
  const holder = button.closest("dd, article, section");
  const values = all(".value", holder).map((value) => value.textContent);
  await navigator.clipboard?.writeText(one("[data-copy]", holder)?.dataset.copy ?? values.join("\n"));
  button.classList.add("done");
  setTimeout(() => button.classList.remove("done"), 1000);
});

// A value has a size only once it is shown, which in a closed fold is later.
const clamps = new ResizeObserver((entries) => {
  const cut = entries.map((entry) => entry.target).filter((box) => box.scrollHeight > box.clientHeight + 2);
  for (const box of cut.filter((box) => !one(".more", box))) {
    box.append(Object.assign(document.createElement("button"), { className: "more", ariaLabel: document.body.dataset.more }));
  }
});

function watchLongValues(within) {
  clamps.disconnect();
  for (const box of all(".clamp", within)) clamps.observe(box);
}

whenLoaded(() => watchLongValues(document));
on("click", ".more", (button) => {
  button.parentElement.classList.remove("clamp");
  button.remove();
});

on("pointerover", ".chart", (chart, event) => {
  one("output", chart).value = event.target.closest("a")?.getAttribute("aria-label") ?? "";
});
on("pointerout", ".chart", (chart) => (one("output", chart).value = ""));
