// Submit the bounds of the segment whose Undo button was clicked.
element.addEventListener("click", ({ target }) => {
  const { start, end } = target.dataset;
  if (start) trigger("submit", { start: Number(start), end: Number(end) });
});
