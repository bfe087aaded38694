// Sorting, searching, and the columns that a narrow screen leaves out.

const LONG_FIELD = 60;
const LONG_TABLE = 12;

// Gaps go last in both directions, and figures before words.
function compareFields(a, b, sign) {
  const isGap = (field) => !field.textContent;
  const isWords = (field) => field.dataset.value === undefined;
  const byText = a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  return isGap(a) - isGap(b) || isWords(a) - isWords(b) || sign * (a.dataset.value - b.dataset.value || byText);
}

function sortOnClick(table, rows) {
  table.tHead.addEventListener("click", ({ target }) => {
    const head = target.closest("th");
    if (!head) return;

    // Figures start with the largest.
    const rises = head.ariaSort ? head.ariaSort === "descending" : !head.matches(".n");
    for (const other of head.parentNode.cells) other.ariaSort = null;
    head.ariaSort = rises ? "ascending" : "descending";

    const field = (row) => row.cells[head.cellIndex];
    const sorted = [...rows].sort((a, b) => compareFields(field(a), field(b), rises ? 1 : -1));
    table.tBodies[0].append(...sorted);
  });
}

function addSearch(exhibit, rows) {
  const input = make("input", "");
  Object.assign(input, { type: "search", placeholder: "Filter", ariaLabel: "Filter this table" });
  // Below a long table, the field would jump as the rows go.
  const holder = rows.length > LONG_TABLE ? make("div", "", null, "tools") : exhibit.querySelector(".tools");
  holder.prepend(input);
  if (!holder.isConnected) exhibit.prepend(holder);
  address.bind(input, exhibit.id, exhibit.id);

  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  address.follow(() => {
    const words = wordsOf(address.get(exhibit.id));
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
  });
}

function foldMinorColumns(exhibit, table) {
  table.classList.add("brief");
  const button = make("button", "All columns", exhibit.querySelector(".tools"), "narrow");
  button.addEventListener("click", () => {
    button.textContent = table.classList.toggle("brief") ? "All columns" : "Fewer columns";
  });
}

// A title's tip cannot be reached by touch, so the same words stand below the table too.
function addTerms(exhibit, table) {
  const heads = [...table.querySelectorAll("th[title]")];
  if (!heads.length) return;

  const terms = make("details", "", exhibit, "terms");
  make("summary", "What the columns mean", terms);
  const list = make("dl", "", terms);
  for (const meaning of new Set(heads.map((head) => head.title))) {
    make("dt", heads.filter((head) => head.title === meaning).map((head) => head.textContent).join(", "), list);
    make("dd", meaning, list);
  }
}

function startTable(table) {
  const exhibit = table.closest(".exhibit");
  const rows = [...table.tBodies[0].rows];
  for (const field of table.querySelectorAll("td")) field.classList.toggle("long", field.textContent.length > LONG_FIELD);

  sortOnClick(table, rows);
  if (table.querySelector("th.key")) foldMinorColumns(exhibit, table);
  if (rows.length > 2) addSearch(exhibit, rows);
  addTerms(exhibit, table);
}
