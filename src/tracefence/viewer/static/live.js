// Keeps a page up to date. It asks for the same page again and swaps the parts marked data-live.

const SHORTEST_WAIT = 1000;
const served = new Map(); // each live part as the server last gave it

async function fetchText(address) {
  const response = await fetch(address, { headers: { "X-Refresh": "1" } });
  if (!response.ok) throw new Error(`${response.status} for ${address}`);
  return response.text();
}

const parse = (html) => new DOMParser().parseFromString(html, "text/html");

const expectsNews = () => one("main").dataset.watch || one("[data-pending]");

async function refresh() {
  const fresh = parse(await fetchText(location.href));
  const watch = one("main", fresh).dataset.watch ?? "";
  if (one("main").dataset.watch === "first-run" && watch !== "first-run") return location.reload();
  one("main").dataset.watch = watch;
  const focused = document.activeElement.id;
  const picked = all(".pick :checked").map((box) => box.id);
  for (const part of all("[data-live]", fresh)) {
    const [html, shown] = [part.innerHTML, document.getElementById(part.id)];
    if (shown && served.get(part.id) !== html) shown.replaceChildren(...part.childNodes);
    served.set(part.id, html);
  }
  for (const box of all(".pick input")) box.checked = picked.includes(box.id);
  document.dispatchEvent(new CustomEvent("refreshed", { detail: fresh }));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function keepUp(lastPulse) {
  const began = performance.now();
  let pulse = lastPulse;
  try {
    if (!document.hidden && one("#live input").checked) {
      pulse = await fetchText(`${home}/pulse`);
      // A run whose process dies changes its status, but not the log.
      if (pulse !== lastPulse || one('[data-status="running"]')) await refresh();
      one("#stale").hidden = true;
    }
  } catch {
    one("#stale").hidden = false;
    pulse = null;
  }
  // A large page is asked for less often, so that most of the time is the reader's.
  const wait = Math.max(SHORTEST_WAIT, Math.min((performance.now() - began) * 3, 10_000));
  if (expectsNews()) setTimeout(keepUp, wait, pulse);
}

whenLoaded(() => {
  if (!expectsNews()) return;
  for (const part of all("[data-live]")) served.set(part.id, part.innerHTML);
  setTimeout(keepUp, one("[data-pending]") ? 0 : SHORTEST_WAIT);
});
