"use strict";
// Outside text only ever goes into textContent.
const make = (tag, text, parent) => {
  const element = document.createElement(tag);
  element.textContent = text;
  parent?.append(element);
  return element;
};

const UNITS = { k: 1024, MiB: 2 ** 20, GiB: 2 ** 30, M: 1e6, B: 1e9 };
const figure = (text) => {
  const found = /^(?:at least |between )?([-+]?\d+(?:\.\d+)?) ?(k|MiB|GiB|M|B)?(?![a-z])/.exec(text);
  return found ? found[1] * (UNITS[found[2]] ?? 1) : NaN;
};

for (const table of document.querySelectorAll("table.sorts")) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  for (const cell of body.querySelectorAll("td")) cell.classList.toggle("long", cell.textContent.length > 60);
  table.tHead.addEventListener("click", ({ target }) => {
    const head = target.closest("th");
    if (!head) return;
    const sign = head.ariaSort === "descending" || (!head.ariaSort && !head.matches(".n")) ? 1 : -1;
    for (const other of head.parentNode.cells) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const text = (row) => row.cells[head.cellIndex].textContent;
    // Gaps go last in both directions.
    const order = (a, b) => !a - !b || sign * (figure(a) - figure(b) || a.localeCompare(b, "en", { numeric: true }));
    body.append(...[...rows].sort((a, b) => order(text(a), text(b))));
  });
  if (rows.length > 5 && table.tHead.rows[0].cells[0].textContent !== "depth") {
    const filter = Object.assign(make("input", ""), { type: "search", placeholder: "Filter", ariaLabel: "Filter this table" });
    table.parentNode.before(filter);
    filter.addEventListener("input", () => {
      for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(filter.value.toLowerCase());
    });
  }
}

function showReplies() {
  const { texts, rows } = JSON.parse(document.getElementById("data").textContent);
  const section = document.getElementById("replies");
  const [filter, choice, count, list, more] = ["input", "select", "span", ".list", ".more"].map((part) => section.querySelector(part));
  section.hidden = document.querySelector("nav a:last-child").hidden = !rows.length;
  for (const outcome of new Set(rows.map((row) => row[4]))) make("option", texts[outcome], choice);
  let chosen = rows;
  const extend = () => {
    for (const row of chosen.slice(list.children.length, list.children.length + 50)) {
      const [model, pack, item, trial, outcome, reason, prompt, thinking, reply] = row.map((index) => texts[index]);
      const details = make("details", "", list);
      const summary = make("summary", "", details);
      make("span", `${{ pass: "✓", fail: "✗", partial: "◐" }[outcome] ?? "–"} ${outcome}`, summary).className = outcome;
      for (const text of [model, `${pack}: ${item}${trial === "0" ? "" : `, trial ${trial}`}`, reason.slice(0, 200)]) make("span", text, summary);
      details.addEventListener("toggle", () => {
        for (const [title, text] of [["Why", reason], ["Prompt", prompt], ["Thinking", thinking], ["Reply", reply]]) {
          if (text) [make("h4", title, details), make("pre", text, details)];
        }
      }, { once: true });
    }
    more.hidden = list.children.length >= chosen.length;
    count.textContent = `${list.children.length} of ${chosen.length}`;
  };
  const choose = () => {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const holds = words.map((word) => texts.map((text) => text.toLowerCase().includes(word)));
    chosen = rows.filter((row) => (!choice.value || texts[row[4]] === choice.value) && holds.every((own) => [0, 1, 2, 5, 8].some((at) => own[row[at]])));
    list.replaceChildren();
    extend();
  };
  filter.addEventListener("input", choose);
  choice.addEventListener("change", choose);
  more.addEventListener("click", extend);
  extend();
}
// The tables are drawn first, however many replies there are.
setTimeout(showReplies);
