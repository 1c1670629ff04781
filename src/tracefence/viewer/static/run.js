// One run: choosing a step, folding the tree, and the keys that do both.

const collapsed = new Set();
let selected = null; // a span id
let loading = false;
let rows = []; // kept, because a search through 10,000 of them at each key would be felt

const rowOf = (step) => document.getElementById(`step-${step}`);
const level = (row) => Number(row.getAttribute("aria-level"));

function parentOf(row) {
  return rows.slice(0, rows.indexOf(row)).findLast((above) => level(above) < level(row));
}

function applyFolds() {
  let hiddenBelow = Infinity;
  for (const row of rows) {
    row.hidden = level(row) > hiddenBelow;
    const isCollapsed = collapsed.has(row.dataset.step);
    if (!row.hidden) hiddenBelow = isCollapsed ? level(row) : Infinity;
    if (row.hasAttribute("aria-expanded")) row.setAttribute("aria-expanded", !isCollapsed);
  }
  for (const block of all(".block")) block.hidden = !one(":scope > :not([hidden])", block);
}

function toggleFold(row) {
  if (!collapsed.delete(row.dataset.step)) collapsed.add(row.dataset.step);
  applyFolds();
}

/** Marks the chosen row, and makes it the tree's one stop for the Tab key. */
function markSelected() {
  for (const row of rows.filter((row) => row.tabIndex === 0)) {
    row.removeAttribute("aria-selected");
    row.tabIndex = -1;
  }
  rowOf(selected)?.setAttribute("aria-selected", true);
  (rowOf(selected) ?? rows[0])?.setAttribute("tabindex", 0);
}

function select(step) {
  const row = rowOf(step);
  if (row.hidden) {
    for (let above = parentOf(row); above; above = parentOf(above)) collapsed.delete(above.dataset.step);
    applyFolds();
  }
  selected = step;
  markSelected();
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
  changeAddress({ step, why: null });
  loadPane();
}

/** One request at a time, so a key held down skips the steps that it passes. */
async function loadPane() {
  const step = selected;
  const stored = document.getElementById(`pane-${step}`); // in an offline file
  if (stored) return showPane(stored.content.cloneNode(true));
  if (loading) return;
  loading = true;
  try {
    const html = await fetchText(`${one("main").dataset.address}/pane?step=${encodeURIComponent(step)}`);
    showPane(one(".step", parse(html)));
    one("#stale").hidden = true;
  } catch {
    showPane("");
    one("#stale").hidden = false;
  }
  loading = false;
  if (step !== selected) loadPane();
}

function showPane(content) {
  const pane = one("#pane");
  pane.replaceChildren(content);
  pane.scrollTop = 0;
  for (const list of all("[data-messages]", pane)) {
    const ranges = list.dataset.messages.split(" ").map((range) => range.split("-").map(Number));
    const numbers = ranges.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, at) => first + at));
    list.replaceChildren(...numbers.map((number) => one(`#message-${number}`).content.cloneNode(true)));
  }
  watchLongValues(pane);
}

on("click", "[data-step]", (link, event) => {
  if (hasModifier(event) || event.shiftKey || !rows.length || !rowOf(link.dataset.step)) return;
  event.preventDefault();
  if (event.target.closest(".twist")) toggleFold(link);
  select(link.dataset.step);
});

on("click", ".findings li", (finding, event) => {
  finding.classList.add("open");
  if (event.target.closest("a") || !getSelection().isCollapsed) return;
  if (one("a", finding) && rows.length) select(one("a", finding).dataset.step);
});

onKey((key, event) => {
  if (!rows.length || (event.target.closest?.("#pane") && key.length > 1)) return false; // arrows scroll the pane
  const shown = rows.filter((row) => !row.hidden);
  const row = rowOf(selected);
  const at = shown.indexOf(row);
  const expanded = row?.getAttribute("aria-expanded");
  if ((key === "ArrowLeft" && expanded === "true") || (key === "ArrowRight" && expanded === "false")) {
    toggleFold(row);
    return true;
  }
  const isFlagged = (other) => other.dataset.severity;
  const target = {
    ArrowDown: () => shown[at + 1],
    ArrowUp: () => shown[at - 1],
    ArrowLeft: () => row && parentOf(row),
    ArrowRight: () => expanded && shown[at + 1],
    Home: () => shown[0],
    End: () => shown.at(-1),
    n: () => rows.slice(rows.indexOf(row) + 1).find(isFlagged) ?? rows.find(isFlagged),
  }[{ j: "ArrowDown", k: "ArrowUp" }[key] ?? key];
  const next = target?.();
  if (next) select(next.dataset.step);
  return target;
});

on("pointerdown", "#divider", (divider, event) => {
  event.preventDefault();
  divider.setPointerCapture(event.pointerId);
});
on("pointermove", "#divider", (divider, event) => {
  if (!divider.hasPointerCapture(event.pointerId)) return;
  const share = Math.min(Math.max(event.clientX / innerWidth, 0.25), 0.75);
  divider.parentElement.style.setProperty("--outline", `${share * 100}%`);
});

document.addEventListener("refreshed", ({ detail: fresh }) => {
  if (!one("#tree")) return;
  rows = all("[role=treeitem]");
  if (collapsed.size) applyFolds();
  markSelected();
  const [shown, latest] = [one("[data-shown]"), one("[data-shown]", fresh)];
  const isSameStep = shown && shown.dataset.shown === latest?.dataset.shown;
  if (isSameStep && shown.dataset.version !== latest.dataset.version) showPane(latest);
});

whenLoaded(() => {
  if (!one("#tree")) return;
  rows = all("[role=treeitem]");
  const asked = new URLSearchParams(location.search).get("step");
  selected = rowOf(asked) ? asked : one("[data-shown]")?.dataset.shown;
  markSelected();
  if (one("template")) loadPane();
  const row = rowOf(selected);
  if (row?.getBoundingClientRect().bottom > one("#tree").getBoundingClientRect().bottom) row.scrollIntoView({ block: "center" });
});
