// Lays out the charts, and handles zooming and the model switch.

const PIXELS_PER_INCH = 96;
const LEAST_CELL = 190;
// The stretch that each time series is zoomed to, by its full extent, so that it is kept
// when the model changes.
const stretches = new Map();

function element(parent, name, className = "", text = "") {
  const made = Object.assign(document.createElement(name), { className, textContent: text });
  return parent.appendChild(made);
}

function addLegend(key, panels) {
  const marks = panels.flatMap((panel) => panel.marks).filter((mark) => mark.label);
  for (const [label, mark] of new Map(marks.map((mark) => [mark.label, mark]))) {
    const entry = element(key, "span");
    const stroke = { line: "2px solid", dashes: "2px dashed", points: "4px dotted" }[mark.kind];
    Object.assign(element(entry, "i").style, {
      borderTop: `${stroke ?? "10px solid"} ${mark.colour}`,
      opacity: DATA.opacity[mark.kind] ?? 1,
    });
    entry.append(label);
  }
}

// Zoom a cell to a stretch, moved to lie within its series; `null` shows all of it.
function zoom(cell, stretch) {
  const [first, last] = cell.whole;
  const least = (4 * (last - first)) / cell.panel.marks[0].length;
  const span = stretch && Math.max(stretch[1] - stretch[0], least);
  if (!stretch || span >= last - first) return stretches.delete(String(cell.whole));
  const start = Math.min(Math.max(stretch[0], first), last - span);
  return stretches.set(String(cell.whole), [start, start + span]);
}

function addZoom(figure, key, cells) {
  figure.classList.add("zoom");
  const tools = element(key, "span", "tools");
  const moves = { "Zoom in": [0.25, -0.25], Out: [-0.5, 0.5], "◀": [-0.5, -0.5], "▶": [0.5, 0.5], All: null };
  for (const [label, move] of Object.entries(moves)) {
    element(tools, "button", "", label).onclick = () => {
      for (const cell of cells) {
        const { xs } = cell.view;
        zoom(cell, move && move.map((share, end) => xs[end] + share * (xs[1] - xs[0])));
      }
      figure.draw();
    };
  }
  const { samples, length } = cells[0].panel.marks[0];
  const coarse = samples > length ? ` (extremes of every ${Math.round((2 * samples) / length)} samples)` : "";
  element(tools, "span", "", "or drag across a stretch" + coarse);

  for (const cell of cells) {
    const { canvas } = cell;
    const span = element(canvas.parentNode, "div", "span");
    let from = null;
    cell.whole = extent(cell.panel.marks);
    canvas.onpointerdown = (event) => {
      from = event.offsetX;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.addEventListener("pointermove", ({ offsetX }) => {
      if (from === null) return;
      span.style.left = `${Math.min(from, offsetX)}px`;
      span.style.width = `${Math.abs(offsetX - from)}px`;
    });
    canvas.onpointerup = canvas.onpointercancel = ({ offsetX, type }) => {
      if (type === "pointerup" && from !== null && Math.abs(offsetX - from) > 4) {
        zoom(cell, [Math.min(from, offsetX), Math.max(from, offsetX)].map(cell.view.x));
        figure.draw();
      }
      [from, span.style.width] = [null, "0"];
    };
    canvas.ondblclick = () => {
      zoom(cell, null);
      figure.draw();
    };
  }
}

function addCell(grid, panel) {
  const box = element(grid, "div", "cell");
  if (!panel) return [];
  const cell = { panel, canvas: element(box, "canvas") };
  const name = [panel.title, panel.y_label, panel.x_label].filter(Boolean).join(", ");
  Object.assign(cell.canvas, { role: "img", ariaLabel: name });
  const readout = element(box, "span", "readout");
  cell.canvas.onpointermove = ({ offsetX, offsetY }) => {
    const [x, y] = [cell.view.x(offsetX), cell.view.y(offsetY)];
    const height = panel.rows.length ? panel.rows[Math.round(y)] : panel.y_ticks && y.toPrecision(4);
    readout.textContent = [x.toPrecision(6), height].filter(Boolean).join(", ");
  };
  cell.canvas.onpointerleave = () => (readout.textContent = "");
  return [cell];
}

function build(figure) {
  const chart = DATA.charts[figure.dataset.chart];
  const key = element(figure, "div", "key");
  const grid = element(figure, "div", "grid");
  const cells = chart.panels.flatMap((panel) => addCell(grid, panel));
  if (chart.zoom) addZoom(figure, key, cells);
  addLegend(key, cells.map((cell) => cell.panel));
  // A grid with empty cells has a shape to keep; any other wraps on a narrow screen.
  const shaped = chart.panels.includes(null);
  figure.draw = () => {
    const room = Math.max(Math.floor(figure.clientWidth / LEAST_CELL), 1);
    const columns = shaped ? chart.columns : Math.min(chart.columns, room);
    // In a pair plot only the first column has a numbered axis, which needs its room.
    const paired = shaped && !cells[0].panel.title;
    const first = paired ? `calc((100% - 70px) / ${columns} + 70px)` : "1fr";
    grid.style.gridTemplateColumns = first + " 1fr".repeat(columns - 1);
    grid.style.gridAutoRows = `${chart.height * PIXELS_PER_INCH}px`;
    for (const cell of cells) {
      const stretch = stretches.get(String(cell.whole));
      cell.view = drawPanel(cell.canvas, cell.panel, stretch, chart.zoom || paired);
    }
    figure.dataset.shown = cells[0].view.xs;
  };
}

function drawVisible() {
  for (const figure of document.querySelectorAll("figure")) {
    if (!figure.clientWidth) continue;
    if (!figure.draw) build(figure);
    figure.draw();
  }
}

const menu = document.querySelector("nav");
const chooser = document.getElementById("model");
const shown = (query) => document.querySelectorAll(`[data-model]:not([hidden]) ${query}`);

function choose(index) {
  // Keep the reader's place: the section in view stays where it is.
  const below = (section) => section.getBoundingClientRect().bottom > menu.offsetHeight + 40;
  const place = [...shown("section")].find(below);
  const top = place?.getBoundingClientRect().top;
  for (const body of document.querySelectorAll("[data-model]")) {
    body.hidden = body.dataset.model !== index;
  }
  for (const button of document.querySelectorAll("[data-choose]")) {
    button.ariaCurrent = button.dataset.choose === index;
  }
  if (chooser) chooser.value = index;
  drawVisible();
  if (place && top < window.innerHeight && window.scrollY) {
    const [same] = shown(`[data-part="${place.dataset.part}"]`);
    window.scrollBy(0, same.getBoundingClientRect().top - top);
  }
}

document.addEventListener("click", ({ target }) => {
  const { choose: index, go } = target.dataset;
  if (index) choose(index);
  if (!go) return;
  const section = document.getElementById(go) ?? shown(`[data-part="${go}"]`)[0];
  window.scrollBy(0, section.getBoundingClientRect().top - menu.offsetHeight - 8);
});
chooser?.addEventListener("change", () => choose(chooser.value));
choose("0");
// This also catches a notebook that reveals the page later.
let drawnWidth = document.body.clientWidth;
new ResizeObserver(() => {
  if (drawnWidth === document.body.clientWidth) return;
  drawnWidth = document.body.clientWidth;
  requestAnimationFrame(drawVisible);
}).observe(document.body);
