"use strict";
// The page is whole without this script, which only adds the search.
const search = document.getElementById("search");
if (search) {
  const nodes = Array.from(document.querySelectorAll(".node"), (row) => ({
    row,
    text: row.textContent.toLowerCase(),
  }));
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    let found = 0;
    for (const { row, text } of nodes) {
      row.hidden = !words.every((word) => text.includes(word));
      found += !row.hidden;
    }
    document.getElementById("found").value = `${found} of ${nodes.length}`;
  };
  search.addEventListener("input", filter);
  search.parentElement.hidden = false;
  filter();
}
