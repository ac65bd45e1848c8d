// Draws one panel of a chart on a canvas; charts/marks.py says what the fields mean.
"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);
const INK = "#22272e";
const FAINT = "#59636e";

function unpack({ start, step, array }, length) {
  if (array === undefined) return Float64Array.from({ length }, (_, i) => start + i * step);
  const bytes = Uint8Array.from(atob(DATA.arrays[array]), (c) => c.charCodeAt(0));
  return Float64Array.from(new Float32Array(bytes.buffer), (value) => start + value);
}

function valuesOf(mark) {
  mark.values ??= ["x", "y", "reach"].map((key) => unpack(mark[key], mark.length));
  return mark.values;
}

// The extent of the marks along x, or along y within a stretch of x.
function extent(marks, stretch) {
  let [low, high] = [Infinity, -Infinity];
  for (const mark of marks) {
    const [x, y, reach] = valuesOf(mark);
    const spreads = mark.kind === (stretch ? "band" : "bars");
    for (let i = 0; i < x.length; i++) {
      if (stretch && (x[i] < stretch[0] || x[i] > stretch[1])) continue;
      const value = stretch ? y[i] : x[i];
      const half = (spreads && reach[i]) || 0;
      if (value - half < low) low = value - half;
      if (value + half > high) high = value + half;
    }
  }
  if (low > high) return [0, 1];
  return low < high ? [low, high] : [low, high + (Math.abs(low) || 1)];
}

function padded([low, high], share) {
  return [low - share * (high - low), high + share * (high - low)];
}

// About `count` round values, each with the digits that tell it from the next.
function ticks([low, high], count) {
  const rough = (high - low) / count;
  const power = Math.floor(Math.log10(rough));
  const step = 10 ** power * [1, 2, 5, 10].find((m) => 1.3 * m * 10 ** power >= rough);
  const last = Math.floor(Math.log10(step) + 1e-9);
  const size = Math.floor(Math.log10(Math.max(-low, high)));
  const text = (value) =>
    size > -4 && size < 6
      ? value.toFixed(Math.min(Math.max(-last, 0), 15))
      : value.toExponential(Math.min(Math.max(size - last, 0), 15)).replace("e+", "e");
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.min(Math.floor(high / step + 1e-9) - first + 1, 20);
  return Array.from({ length }, (_, i) => (first + i) * step).map((value) => ({
    value,
    text: value ? text(value).replace(/^-/, "−") : "0",
  }));
}

// Unbroken runs of [pixel, low, high]. Samples in one pixel column merge into their
// least and greatest value, so that no peak is lost however long the series.
function runsOf(mark, toX, width) {
  const [x, y, reach] = valuesOf(mark);
  const runs = [[]];
  for (let i = 0; i < x.length; i++) {
    if (toX(x[i + 1]) < 0 || toX(x[i - 1]) > width) continue;
    const run = runs.at(-1);
    const point = [toX(x[i]), y[i] - reach[i], y[i] + reach[i]];
    const previous = run.at(-1);
    if (Number.isNaN(point[1])) {
      if (previous) runs.push([]);
    } else if (x.length > width && previous && point[0] - previous[0] < 0.5) {
      previous[1] = Math.min(previous[1], point[1]);
      previous[2] = Math.max(previous[2], point[2]);
    } else run.push(point);
  }
  return runs;
}

function drawMark(pen, mark, toX, toY, width) {
  const [x, y, reach] = valuesOf(mark);
  pen.fillStyle = pen.strokeStyle = mark.colour;
  pen.globalAlpha = DATA.opacity[mark.kind] ?? 1;
  pen.lineWidth = mark.length > 500 ? 1 : 1.6;
  pen.lineJoin = "bevel";
  pen.lineCap = mark.kind === "line" ? "round" : "butt";
  pen.setLineDash(mark.kind === "dashes" ? [5, 3] : []);
  if (mark.kind === "points") {
    x.forEach((value, i) => {
      pen.beginPath();
      pen.arc(toX(value), toY(y[i]), 1.7, 0, 2 * Math.PI);
      pen.fill();
    });
  } else if (mark.kind === "bars") {
    x.forEach((value, i) => {
      const [left, top] = [toX(value - reach[i]), toY(y[i] - 0.3)];
      const length = Math.max(toX(value + reach[i]) - left, 2);
      pen.fillRect(left, top, length, toY(y[i] + 0.3) - top);
    });
  } else {
    pen.beginPath();
    for (const run of runsOf(mark, toX, width)) {
      if (run.length) pen.moveTo(run[0][0], toY(run[0][1]));
      for (const [at, low, high] of run) {
        pen.lineTo(at, toY(low));
        if (mark.kind !== "band") pen.lineTo(at, toY(high));
      }
      if (mark.kind !== "band") continue;
      for (const [at, , high] of run.reverse()) pen.lineTo(at, toY(high));
    }
    if (mark.kind === "band") pen.fill();
    else pen.stroke();
  }
}

function write(pen, text, x, y, align, room = Infinity) {
  const letters = [...text];
  while (letters.length > 1 && pen.measureText(text).width > room) {
    letters.pop();
    text = letters.join("") + "…";
  }
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

// Returns the x range shown, and the value at each pixel of the canvas.
function drawPanel(canvas, panel, stretch, aligned) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const ratio = Math.max(window.devicePixelRatio, 1);
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const widest = (marks) => Math.max(0, ...marks.map((m) => pen.measureText(m.text).width));

  const dotted = panel.marks.some((mark) => mark.kind === "points");
  const xs = stretch ?? panel.x_range ?? padded(extent(panel.marks), dotted ? 0.04 : 0);
  const named = panel.rows.map((text, value) => ({ text, value }));
  const ys = named.length
    ? [named.length - 0.5, -0.5]
    : (panel.y_range ?? padded(extent(panel.marks, xs), 0.05));
  const top = panel.title ? 28 : 8;
  const bottom = height - 6 - (panel.x_ticks ? 18 : 0) - (panel.x_label ? 18 : 0);
  const yTicks = named.length ? named : panel.y_ticks ? ticks(ys, Math.max((bottom - top) / 38, 4)) : [];
  const gutter = Math.min(Math.max(widest(yTicks), aligned ? 52 : 0), 0.45 * width);
  const left = 12 + (yTicks.length ? gutter + (panel.y_label || aligned ? 18 : 0) : 0);
  const right = width - 14;
  const toX = (x) => left + ((x - xs[0]) / (xs[1] - xs[0])) * (right - left);
  const toY = (y) => bottom - ((y - ys[0]) / (ys[1] - ys[0])) * (bottom - top);

  let xTicks = [];
  for (let count = Math.max((right - left) / 70, 3); panel.x_ticks && count > 1; count *= 0.8) {
    xTicks = ticks(xs, count);
    if (xTicks.length < 2 || toX(xTicks[1].value) - toX(xTicks[0].value) > widest(xTicks) + 8) break;
  }
  pen.fillStyle = "#eceff2";
  for (const { value } of xTicks) pen.fillRect(Math.round(toX(value)), top, 1, bottom - top);
  if (!named.length) {
    for (const { value } of yTicks) pen.fillRect(left, Math.round(toY(value)), right - left, 1);
  }
  pen.fillStyle = "#afb8c1";
  pen.fillRect(left, bottom, right - left, 1);
  if (yTicks.length || dotted) pen.fillRect(left - 1, top, 1, bottom - top + 1);

  pen.fillStyle = FAINT;
  for (const { value, text } of xTicks) {
    const half = pen.measureText(text).width / 2;
    write(pen, text, Math.min(Math.max(toX(value), half), width - half), bottom + 12, "center");
  }
  for (const { value, text } of yTicks) write(pen, text, left - 7, toY(value), "right", gutter);
  pen.fillStyle = INK;
  write(pen, panel.x_label, (left + right) / 2, height - 11, "center", right - left);
  pen.save();
  pen.rotate(-Math.PI / 2);
  write(pen, panel.y_label, -(top + bottom) / 2, 8, "center", bottom - top);
  pen.restore();
  pen.font = "600 13px system-ui, sans-serif";
  write(pen, panel.title, left, 14, "left", width - left);

  pen.beginPath();
  pen.rect(left, top, right - left, bottom - top);
  pen.clip();
  for (const mark of panel.marks) drawMark(pen, mark, toX, toY, width);
  return {
    xs,
    x: (pixel) => xs[0] + ((pixel - left) / (right - left)) * (xs[1] - xs[0]),
    y: (pixel) => ys[0] + ((bottom - pixel) / (bottom - top)) * (ys[1] - ys[0]),
  };
}
