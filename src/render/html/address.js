// The page's state lives in its address, as #anchor?name=value, so that Back and links work.

// Outside text only ever goes into textContent.
function make(tag, text, parent, className) {
  const element = document.createElement(tag);
  element.textContent = text;
  if (className) element.className = className;
  parent?.append(element);
  return element;
}

function wordsOf(query) {
  return query.toLowerCase().split(/\s+/).filter(Boolean);
}

const address = {
  followers: [],
  // The name that was typed into last. Its further letters make no new step in the history.
  typing: null,

  read() {
    const [anchor, query] = location.hash.slice(1).split("?");
    return { anchor, values: new URLSearchParams(query) };
  },

  get(name) {
    return this.read().values.get(name) ?? "";
  },

  // The address with these changes. An empty value takes its name out.
  changed(anchor, changes) {
    const { values } = this.read();
    for (const [name, value] of Object.entries(changes)) {
      if (value) values.set(name, value);
      else values.delete(name);
    }
    const query = values.toString();
    return `#${encodeURIComponent(anchor)}${query && "?"}${query}`;
  },

  set(anchor, changes, typing = null) {
    const step = typing && typing === this.typing ? "replaceState" : "pushState";
    history[step](null, "", this.changed(anchor, changes));
    this.typing = typing;
    this.tell();
  },

  follow(follower) {
    this.followers.push(follower);
    follower();
  },

  tell() {
    for (const follower of this.followers) follower();
  },

  // Ties a search field to a name in the address.
  bind(input, anchor, name) {
    input.addEventListener("input", () => this.set(anchor, { [name]: input.value }, name));
    this.follow(() => {
      if (input.value !== this.get(name)) input.value = this.get(name);
    });
  },

  // Opens the fold that the anchor is in, and goes there.
  reveal() {
    const anchor = new URLSearchParams(`id=${this.read().anchor}`).get("id");
    const target = document.getElementById(anchor);
    const fold = target?.closest("details");
    if (fold) fold.open = true;
    target?.scrollIntoView();
  },
};
