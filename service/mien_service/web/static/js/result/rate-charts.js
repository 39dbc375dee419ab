// The pulse and breathing of a stress result, against their rates at rest.

import { createLegendItem, h } from "../dom.js";
import { GREEN } from "./colours.js";
import { drawAxisLabel, drawLine, fillSpans } from "./drawing.js";

/** The axis extends at least `margin` to either side of the rest rate. */
export const RATES = {
  pulse: { title: "Pulse", unit: "bpm", margin: 8 },
  breathing: { title: "Breathing", unit: "per minute", margin: 3 },
};

/** `82 bpm, +12 from rest`. `rate` is NaN where there is none. */
export function formatRate(name, rate, result) {
  if (Number.isNaN(rate)) return "–";
  const rest = result[`rest_${name}`];
  const change = Math.round(rate - rest);
  const comparison = rest == null ? "" : `, ${change < 0 ? "−" : "+"}${Math.abs(change)} from rest`;
  return `${Math.round(rate)} ${RATES[name].unit}${comparison}`;
}

/** Returns the lane for `result[name]`, with a point at the centre of each reliable window. */
export function createRateLane(name, result) {
  const { title, unit, margin } = RATES[name];
  const [windows, rest] = [result[name], result[`rest_${name}`]];
  const rates = windows.flatMap(({ bpm }) => bpm ?? []);
  const low = Math.floor(Math.min(...rates, (rest ?? rates[0]) - margin));
  const high = Math.ceil(Math.max(...rates, (rest ?? rates[0]) + margin));

  function draw(context, view, height) {
    fillSpans(context, view, [[view.from, view.to]], 0, height, view.sunken);
    if (!rates.length) return;
    const toY = (rate) => 9 + ((high - rate) / (high - low)) * (height - 18);
    if (rest != null)
      drawLine(
        context,
        [[0, view.width].map((x) => ({ x, values: [rest] }))],
        toY,
        GREEN,
        2,
        [2, 3],
      );
    const runs = [[]];
    for (const { start, end, bpm } of windows) {
      if (bpm === null) runs.push([]);
      else runs.at(-1).push({ x: view.x((start + end) / 2), values: [bpm] });
    }
    drawLine(context, runs, toY, view.accent, 1.75);
    context.fillStyle = view.accent;
    for (const [{ x, values }] of runs.filter((run) => run.length === 1))
      context.fillRect(x - 1.5, toY(values[0]) - 1.5, 3, 3);
    for (const rate of [low, high]) drawAxisLabel(context, view, String(rate), toY(rate));
  }

  const legend = rates.length
    ? [
        createLegendItem(".line", "var(--accent)", unit),
        rest == null
          ? "no rate at rest"
          : createLegendItem(".line.dashed", GREEN, `at rest: ${Math.round(rest)}`),
      ]
    : "no reliable values";
  return {
    title: [h("strong", title), legend],
    height: rates.length ? 68 : 20,
    draw,
    attributes: { "data-rate": name },
  };
}
