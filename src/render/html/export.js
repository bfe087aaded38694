// Copies a table or a chart as Markdown or CSV, and saves it as a picture.

const PICTURE_SCALE = 2;

// The header, and the rows that are shown, in their order.
function rowsOf(exhibit) {
  if (exhibit.dataset.rows) return JSON.parse(exhibit.dataset.rows);

  const shown = [...exhibit.querySelector("table").rows].filter((row) => !row.hidden);
  return shown.map((row) => [...row.cells].map((cell) => cell.textContent.replace(/\s+/g, " ").trim()));
}

function asMarkdown(rows) {
  const escape = (text) =>
    text
      .replace(/[\\|*`[\]~$]|(?<![a-z0-9])_|_(?![a-z0-9])|:(?=\/\/)|(?<=www)\./gi, "\\$&")
      .replace(/&(?=[a-z#])/gi, "&amp;")
      .replace(/</g, "&lt;")
      .replace(/\s+/g, " ");

  const [header, ...body] = rows.map((row) => row.map(escape));
  return [header, header.map(() => "---"), ...body].map((row) => `| ${row.join(" | ")} |\n`).join("");
}

function asCsv(rows) {
  // A spreadsheet would run text that starts as a formula does.
  const inert = (text) => (/^\s*[=+\-@]/.test(text) && !/^[+-][\d.]+%?$/.test(text) ? `'${text}` : text);
  const quoted = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return rows.map((row) => `${row.map(inert).map(quoted).join(",")}\n`).join("");
}

function save(name, blob) {
  const link = Object.assign(make("a", ""), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function whiteCanvas(width, height) {
  const canvas = Object.assign(make("canvas", ""), { width: width * PICTURE_SCALE, height: height * PICTURE_SCALE });
  const pen = canvas.getContext("2d");
  pen.scale(PICTURE_SCALE, PICTURE_SCALE);
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, width, height);
  return pen;
}

async function drawChart(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
  await image.decode();

  const pen = whiteCanvas(image.width, image.height);
  pen.drawImage(image, 0, 0, image.width, image.height);
  return pen.canvas;
}

function drawTable(exhibit) {
  const ROW = 28;
  const PAD = 10;
  const BOLD = "bold 14px sans-serif";
  const rows = rowsOf(exhibit);
  const cells = [...exhibit.querySelector("table").rows].filter((row) => !row.hidden).map((row) => row.cells);

  const ruler = Object.assign(whiteCanvas(1, 1), { font: BOLD });
  const widthOf = (column) => rows.reduce((most, row) => Math.max(most, ruler.measureText(row[column]).width), 0);
  const widths = rows[0].map((_, column) => Math.ceil(widthOf(column)) + 2 * PAD);
  const pen = whiteCanvas(widths.reduce((sum, width) => sum + width), ROW * rows.length + PAD);

  rows.forEach((row, line) => {
    let left = 0;
    row.forEach((text, column) => {
      const is = (kind) => cells[line][column].classList.contains(kind);
      pen.font = line === 0 || is("best") ? BOLD : "14px sans-serif";
      pen.fillStyle = is("best") ? "#0a5fa8" : "#1c2128";
      pen.textAlign = is("n") ? "right" : "left";
      pen.fillText(text, is("n") ? left + widths[column] - PAD : left + PAD, ROW * line + 20);
      left += widths[column];
    });
    pen.fillStyle = "#d8dee4";
    pen.fillRect(0, ROW * (line + 1), left, 1);
  });
  return pen.canvas;
}

async function savePicture(exhibit) {
  const svg = exhibit.querySelector("svg");
  const canvas = svg ? await drawChart(svg) : drawTable(exhibit);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve));
  if (!blob) return "Too large; filter it first";

  save(`${exhibit.id}.png`, blob);
  return "Saved";
}

// A page that is not served securely has no clipboard, and gives a file.
async function copy(text, fileName) {
  try {
    await navigator.clipboard.writeText(text);
    return "Copied";
  } catch {
    save(fileName, new Blob([text]));
    return "Saved";
  }
}

function addTools(exhibit) {
  const tools = make("div", "", exhibit, "tools");
  const link = make("a", "Link", tools);
  address.follow(() => (link.href = address.changed(exhibit.id, {})));

  const actions = {
    "Copy Markdown": () => copy(asMarkdown(rowsOf(exhibit)), `${exhibit.id}.md`),
    "Copy CSV": () => copy(asCsv(rowsOf(exhibit)), `${exhibit.id}.csv`),
    "Save picture": () => savePicture(exhibit),
  };
  for (const [name, act] of Object.entries(actions)) {
    const button = make("button", name, tools);
    button.addEventListener("click", async () => {
      button.textContent = await act();
      setTimeout(() => (button.textContent = name), 1500);
    });
  }
}
