// What a page does without its charts: the links of the first screen, and the search for a key.
"use strict";

const byId = (id) => document.getElementById(id);

// The keyboard goes on from where the eye does.
function goTo(place, block = "nearest") {
  place.closest("details")?.setAttribute("open", "");
  place.focus({ preventScroll: true });
  place.scrollIntoView({ block, behavior: "smooth" });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-jump]");
  if (!link) return;
  event.preventDefault(); // The address belongs to the chart.
  goTo(byId(link.hash.slice(1)), "start");
});

byId("find")?.addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  const rows = [...document.querySelectorAll("#keys tbody tr")];
  for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  byId("not-found").hidden = rows.some((row) => !row.hidden);
});
