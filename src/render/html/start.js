for (const exhibit of document.querySelectorAll(".exhibit")) addTools(exhibit);
for (const table of document.querySelectorAll("table.sorts")) startTable(table);

addEventListener("hashchange", () => {
  address.typing = null;
  address.tell();
  address.reveal();
});

// The tables are drawn first, however many replies there are.
setTimeout(() => {
  const section = document.getElementById("replies");
  if (section) startReplies(section);
  address.reveal();
});
