// The grid of cases by models, and one case's replies side by side. A reply is its number in the data's lists.

const CASES_AT_A_TIME = 40;
const TRIALS_AT_A_TIME = 5;
const MOST_LEVEL_TITLES = 4;
const MARKS = { pass: "✓", partial: "◐", fail: "✗" };
const SEARCHED = ["model", "group", "name", "reason", "extracted", "prompt", "thinking", "reply"];

function entry(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return map.get(key);
}

class Replies {
  constructor(data) {
    this.data = data;
    this.models = [...new Set(data.model)];

    const groups = new Map(data.packs.map((pack) => [pack, new Map()]));
    data.model.forEach((model, reply) => {
      const cases = entry(groups, data.group[reply], () => new Map());
      const { cells } = entry(cases, data.name[reply], () => ({
        group: this.text("group", reply),
        title: `${this.text("group", reply)}: ${this.text("name", reply)}`,
        cells: new Map(),
      }));
      entry(cells, model, () => []).push(reply);
    });

    this.cases = [...groups.values()].flatMap((cases) => [...cases.values()]);
    for (const own of this.cases) own.differs = new Set([...own.cells.values()].map((cell) => this.standing(cell))).size > 1;
  }

  text(field, reply) {
    return this.data.texts[this.data[field][reply]];
  }

  passes(cell) {
    return cell.filter((reply) => this.data.outcome[reply] === "pass").length;
  }

  // Equal for two cells that went the same way.
  standing(cell) {
    const outcomes = new Set(cell.map((reply) => this.data.outcome[reply]));
    return outcomes.size === 1 ? [...outcomes][0] : (this.passes(cell) / cell.length).toFixed(3);
  }

  // Gives a test of whether a reply has the outcome, if one is chosen, and all the words.
  matcher(outcome, query) {
    const { data } = this;
    const tests = wordsOf(query).map((word) => {
      this.lowerTexts ??= data.texts.map((text) => text.toLowerCase());
      const isIn = this.lowerTexts.map((text) => text.includes(word));
      // A case is shown as "pack: name".
      const isGroup = (reply) => `${this.lowerTexts[data.group[reply]]}:` === word;
      return (reply) => SEARCHED.some((field) => isIn[data[field][reply]]) || data.outcome[reply].includes(word) || isGroup(reply);
    });
    return (reply) => (!outcome || data.outcome[reply] === outcome) && tests.every((has) => has(reply));
  }
}

function addCell(row, replies, cell, matches) {
  if (!cell) return make("td", "", row);

  const standing = replies.standing(cell);
  const isMixed = !replies.data.outcome[cell[0]].startsWith(standing);
  const text = isMixed ? `${replies.passes(cell)}/${cell.length}` : (MARKS[standing] ?? "–");
  const field = make("td", text, row, isMixed ? "partial" : standing);
  field.title = `${replies.text("model", cell[0])}: ${isMixed ? text : standing}`;
  field.classList.toggle("faint", !cell.some(matches));
}

function showGrid(section, replies, cases, matches) {
  const table = section.querySelector("table");
  const present = new Set(cases.flatMap((own) => [...own.cells.keys()]));
  const models = replies.models.filter((model) => present.has(model));
  table.classList.toggle("many", models.length > MOST_LEVEL_TITLES);

  const header = make("tr", "");
  make("th", "case", header);
  for (const model of models) make("span", replies.data.texts[model], make("th", "", header));
  if (models.length === 1) make("th", "why", header, "why");
  table.tHead.replaceChildren(header);

  const body = table.tBodies[0];
  const more = section.querySelector(".more");
  body.replaceChildren();
  more.onclick = () => {
    for (const own of cases.slice(body.rows.length, body.rows.length + CASES_AT_A_TIME)) {
      const row = make("tr", "", body);
      const link = make("a", own.title, make("td", "", row));
      link.href = address.changed("case", { case: own.title });
      row.addEventListener("click", ({ target }) => target === link || link.click());

      for (const model of models) addCell(row, replies, own.cells.get(model), matches);
      if (models.length === 1) make("td", replies.text("reason", own.cells.get(models[0])[0]).slice(0, 160), row, "why");
    }
    more.hidden = body.rows.length >= cases.length;
  };
  more.onclick();
}

function addText(parent, title, text, isFolded) {
  if (!text) return;
  const holder = isFolded ? make("details", "", parent) : parent;
  make(isFolded ? "summary" : "h5", title, holder);
  make("pre", text, holder);
}

function addReply(column, replies, reply, sharedPrompt, hasTrials) {
  const text = (field) => replies.text(field, reply);
  const outcome = replies.data.outcome[reply];
  const trial = hasTrials ? `, trial ${replies.data.trial[reply]}` : "";

  make("p", `${MARKS[outcome] ?? "–"} ${outcome}${trial}`, column, `outcome ${outcome}`);
  if (text("reason")) make("p", text("reason"), column, "reason");
  addText(column, "Extracted", text("extracted"));
  if (text("prompt") !== sharedPrompt) addText(column, "Its own prompt", text("prompt"), true);
  addText(column, "Thinking", text("thinking"), true);
  addText(column, "Reply", text("reply"));
}

// Where a search finds some of a model's trials, only those are shown.
function showCase(panel, replies, own, matches) {
  panel.replaceChildren();
  panel.hidden = !own;
  if (!own) return;

  make("a", "Close", make("h3", `${own.title} `, panel)).href = address.changed("replies", { case: "" });
  const prompt = replies.text("prompt", own.cells.values().next().value[0]);
  addText(panel, "Prompt", prompt);

  const columns = make("div", "", panel, "answers");
  for (const [model, cell] of own.cells) {
    const column = make("article", "", columns);
    make("h4", replies.data.texts[model], column);

    const left = cell.some(matches) ? cell.filter(matches) : [...cell];
    const more = make("button", "", null, "more");
    more.onclick = () => {
      for (const reply of left.splice(0, TRIALS_AT_A_TIME)) addReply(column, replies, reply, prompt, cell.length > 1);
      Object.assign(more, { textContent: `Show more of ${left.length} trials`, hidden: !left.length });
      column.append(more);
    };
    more.onclick();
  }
}

function startReplies(section) {
  const replies = new Replies(JSON.parse(document.getElementById("reply-data").textContent));
  const [packChoice, outcomeChoice] = section.querySelectorAll("select");
  const differ = section.querySelector("[type=checkbox]");
  const someDiffer = replies.cases.some((own) => own.differs);

  for (const group of new Set(replies.cases.map((own) => own.group))) make("option", group, packChoice).value = group;
  for (const outcome of new Set(replies.data.outcome)) make("option", outcome, outcomeChoice);
  packChoice.hidden = packChoice.length <= 2;
  differ.parentNode.hidden = !someDiffer;

  address.bind(section.querySelector("[type=search]"), "replies", "q");
  for (const choice of [packChoice, outcomeChoice]) {
    choice.addEventListener("change", () => address.set("replies", { [choice.name]: choice.value }));
  }
  differ.addEventListener("change", () => address.set("replies", { differ: differ.checked ? "yes" : "no" }));

  let shownFor = null;
  let matches = null;
  address.follow(() => {
    const query = address.get("q");
    packChoice.value = address.get("pack");
    outcomeChoice.value = address.get("outcome");
    // A search looks at every case, unless the reader says otherwise.
    const usual = someDiffer && !query && !outcomeChoice.value ? "yes" : "no";
    differ.checked = (address.get("differ") || usual) === "yes";

    const filters = JSON.stringify([query, packChoice.value, outcomeChoice.value, differ.checked]);
    if (filters !== shownFor) {
      shownFor = filters;
      matches = replies.matcher(outcomeChoice.value, query);
      const isChosen = (own) =>
        (!packChoice.value || own.group === packChoice.value) &&
        (!differ.checked || own.differs) &&
        [...own.cells.values()].some((cell) => cell.some(matches));

      const cases = replies.cases.filter(isChosen);
      section.querySelector(".controls span").textContent = `${cases.length} of ${replies.cases.length} cases`;
      showGrid(section, replies, cases, matches);
    }

    const title = address.get("case");
    showCase(document.getElementById("case"), replies, title && replies.cases.find((own) => own.title === title), matches);
  });
}
