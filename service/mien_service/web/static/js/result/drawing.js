// Canvas drawing for lanes. A view has `from`, `to`, `width`, `x(time)` and the page's colours.

import { formatTime } from "../format.js";
import { getContrastColour } from "./colours.js";

export const RIBBON_HEIGHT = 20;
const TICK_INTERVALS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200,
];

/** Fill each `[start, end]` that is in view, at least `minWidth` pixels wide. */
export function fillSpans(context, view, spans, top, height, style, minWidth = 0) {
  context.fillStyle = style;
  for (const [start, end] of spans) {
    if (end < view.from || start > view.to) continue;
    const left = Math.max(view.x(start), 0);
    context.fillRect(
      left,
      top,
      Math.max(Math.min(view.x(end), view.width) - left, minWidth),
      height,
    );
  }
}

/** Draws spans `{ start, end, label, colour }` along the top, labelled where the label fits. */
export function drawRibbon(context, view, spans) {
  for (const { start, end, label, colour } of spans) {
    fillSpans(context, view, [[start, end]], 0, RIBBON_HEIGHT, colour);
    const left = Math.max(view.x(start), 0);
    const availableWidth = Math.min(view.x(end), view.width) - left - 10;
    if (availableWidth > 20 && context.measureText(label).width <= availableWidth) {
      context.fillStyle = getContrastColour(colour);
      context.fillText(label, left + 6, RIBBON_HEIGHT / 2 + 0.5);
    }
  }
}

export function drawLine(context, runs, y, colour, width, dashes = []) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  context.setLineDash(dashes);
  context.beginPath();
  for (const run of runs) {
    run.forEach(({ x, values }, index) => context[index ? "lineTo" : "moveTo"](x, y(values[0])));
  }
  context.stroke();
  context.setLineDash([]);
}

/** Draws a y-axis label on an opaque background, so that no line crosses it. */
export function drawAxisLabel(context, view, text, y) {
  context.fillStyle = view.sunken;
  context.fillRect(0, y - 7, context.measureText(text).width + 10, 14);
  context.fillStyle = view.muted;
  context.fillText(text, 5, y);
}

export function createHatchPattern(context, view) {
  const tile = Object.assign(document.createElement("canvas"), { width: 7, height: 7 });
  const tileContext = Object.assign(tile.getContext("2d"), { fillStyle: view.edge });
  for (let step = 0; step < 7; step++) tileContext.fillRect(step, 6 - step, 1, 1);
  return context.createPattern(tile, "repeat");
}

export function drawTimeAxis(context, view) {
  const step =
    TICK_INTERVALS.find((seconds) => view.x(view.from + seconds) >= 76) ?? TICK_INTERVALS.at(-1);
  for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
    const [x, text] = [view.x(tick * step), formatTime(tick * step, step < 1 ? 1 : 0)];
    context.fillStyle = view.edge;
    context.fillRect(Math.min(Math.round(x), view.width - 1), 0, 1, 6);
    context.fillStyle = view.muted;
    const width = context.measureText(text).width;
    context.fillText(text, Math.min(Math.max(x - width / 2, 0), view.width - width), 15);
  }
}
