"use strict";

const PAGE = 50;
const MARKS = { pass: "✓", fail: "✗", partial: "◐" };

// Outside text only ever goes into textContent.
function make(tag, text, parent) {
  const element = document.createElement(tag);
  element.textContent = text;
  parent?.append(element);
  return element;
}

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

function addFilter(table, rows) {
  const filter = make("input", "");
  Object.assign(filter, { type: "search", placeholder: "Filter", ariaLabel: "Filter this table" });
  table.parentNode.before(filter);

  filter.addEventListener("input", () => {
    const wanted = filter.value.toLowerCase();
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
  });
}

function addReply(data, number, list) {
  const text = (field) => data.texts[data[field][number]];
  const outcome = data.outcome[number];

  const details = make("details", "", list);
  const summary = make("summary", "", details);
  make("span", `${MARKS[outcome] ?? "–"} ${outcome}`, summary).className = outcome;
  for (const words of [text("model"), text("item"), text("reason").slice(0, 200)]) make("span", words, summary);

  const fill = () => {
    const titles = { reason: "Why", prompt: "Prompt", thinking: "Thinking", reply: "Reply" };
    for (const [field, title] of Object.entries(titles)) {
      if (!text(field)) continue;
      make("h4", title, details);
      make("pre", text(field), details);
    }
  };
  details.addEventListener("toggle", fill, { once: true });
}

// The numbers of the replies that have this outcome, if one is chosen, and all of these words.
function matching(data, outcome, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const textsWithWord = words.map((word) => data.texts.map((text) => text.toLowerCase().includes(word)));
  const searched = [data.model, data.item, data.reason, data.reply];

  const hasWords = (number) => textsWithWord.every((has) => searched.some((field) => has[field[number]]));
  return [...data.outcome.keys()].filter((number) => (!outcome || data.outcome[number] === outcome) && hasWords(number));
}

function showReplies() {
  const data = JSON.parse(document.getElementById("data").textContent);
  const section = document.getElementById("replies");
  const filter = section.querySelector("input");
  const choice = section.querySelector("select");
  const list = section.querySelector(".list");
  const more = section.querySelector(".more");

  section.hidden = document.querySelector("nav a:last-child").hidden = !data.outcome.length;
  for (const outcome of new Set(data.outcome)) make("option", outcome, choice);

  let chosen = [];
  const extend = () => {
    const shown = list.children.length;
    for (const number of chosen.slice(shown, shown + PAGE)) addReply(data, number, list);
    more.hidden = list.children.length >= chosen.length;
    section.querySelector(".controls span").textContent = `${list.children.length} of ${chosen.length}`;
  };
  const choose = () => {
    chosen = matching(data, choice.value, filter.value);
    list.replaceChildren();
    extend();
  };

  filter.addEventListener("input", choose);
  choice.addEventListener("change", choose);
  more.addEventListener("click", extend);
  choose();
}

for (const table of document.querySelectorAll("table.sorts")) {
  const rows = [...table.tBodies[0].rows];
  for (const field of table.querySelectorAll("td")) field.classList.toggle("long", field.textContent.length > 60);
  sortOnClick(table, rows);
  if (rows.length > 5) addFilter(table, rows);
}

// The tables are drawn first, however many replies there are.
setTimeout(showReplies);
