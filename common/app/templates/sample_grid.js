// An option's value is a label, "" to exclude the sample, or one of these two. No label begins with "=".
const NO_LABEL = "=none";
const NEW_LABEL = "=new";

function submitLabels(labels, pageOffset = 0) {
  trigger("submit", { labels, page_offset: pageOffset });
}

// Return the selected label of each of `selects`, by sample index.
function collectLabels(selects) {
  const labeled = selects.filter((select) => select.value !== NO_LABEL);
  return Object.fromEntries(labeled.map((select) => [select.dataset.index, select.value]));
}

// Show the labels that the server rendered.
function resetSelects() {
  for (const select of element.querySelectorAll("select")) select.value = select.dataset.label;
}

element.addEventListener("change", ({ target }) => {
  if (target.value !== NEW_LABEL) return submitLabels(collectLabels([target]));
  const label = prompt("The new label");
  resetSelects();
  if (label) submitLabels({ [target.dataset.index]: label });
});
element.addEventListener("click", ({ target }) => {
  const { action, index } = target.dataset;
  if (action === "confirm") submitLabels(collectLabels([target.parentElement.querySelector("select")]));
  if (action === "undo") submitLabels({ [index]: null });
  if (action === "confirm-all") submitLabels(collectLabels([...element.querySelectorAll("select")]), 1);
  if (action === "next") submitLabels({}, 1);
  if (action === "back") submitLabels({}, -1);
});
watch("value", resetSelects);
