// The list of runs: its filters, its keys, and the choice of two runs to compare.

on("change", ".filters select, .filters [type=checkbox]", (field) => field.form.requestSubmit());

on("formdata", ".filters", (_, { formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

on("change", ".pick input", (latest) => {
  for (const other of all(".pick :checked").filter((box) => box !== latest).slice(1)) other.checked = false;
});

// The list has the newest first, but a comparison reads from the older run to the newer.
on("formdata", "#comparing", (_, { formData }) => {
  formData.delete("run");
  const picked = all(".pick :checked").sort((a, b) => a.dataset.start.localeCompare(b.dataset.start));
  for (const box of picked) formData.append("run", box.value);
});

onKey((key, event) => {
  if (!one("main.page")) return false;
  const links = all(".runs [data-row]");
  const row = event.target.closest?.("tr");
  if (key === "x") one(".pick input", row ?? document)?.click();
  const move = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[key];
  const next = move && links[links.findIndex((link) => link.closest("tr") === row) + move];
  next?.focus();
  return next;
});
