// The lanes of a face: its scores, and one for each channel. `tracks` are a person's TrackRows.

import { createLegendItem, h } from "../dom.js";
import { CHANNELS } from "./channels.js";
import { AMBER, GREEN, getLabelColour } from "./colours.js";
import { drawAxisLabel, drawLine, fillSpans } from "./drawing.js";

const LINE_STYLES = [
  { colour: null, dashes: [] },
  { colour: AMBER, dashes: [] },
  { colour: GREEN, dashes: [2, 3] },
];
const LINE_LANE_HEIGHT = 68;
const HEATMAP_ROW_HEIGHT = 13;
const HEATMAP_ROW_COUNT = 18;

/** A stacked area chart. Neutral is translucent and on top, so that expressions stand out. */
export function drawStackedScores(context, view, top, bottom, tracks, labels) {
  const toY = (fraction) => bottom - fraction * (bottom - top);
  const neutralIndex = labels.indexOf("neutral");
  const order = [...labels.keys()].sort((a, b) => (a === neutralIndex) - (b === neutralIndex));
  for (const run of tracks.flatMap(({ scores }) => scores.getVisibleRuns(view, 0, labels.length))) {
    let lower = run.map(() => 0);
    for (const column of order) {
      const upper = run.map((point, index) => lower[index] + point.values[column]);
      context.beginPath();
      run.forEach((point, index) => context.lineTo(point.x, toY(upper[index])));
      for (let index = run.length; index--;) context.lineTo(run[index].x, toY(lower[index]));
      Object.assign(context, {
        fillStyle: getLabelColour(column),
        globalAlpha: column === neutralIndex ? 0.25 : 1,
      }).fill();
      lower = upper;
    }
  }
  Object.assign(context, { fillStyle: view.edge, globalAlpha: 1 }).fillRect(
    0,
    bottom - 1,
    view.width,
    1,
  );
}

/** Returns `{ title, height, draw }` for the channel `name`. `getTracks` is called at each draw. */
export function createChannelLane(name, getTracks) {
  const { title, range } = CHANNELS[name];
  const getChannels = () => getTracks().flatMap(({ channels }) => channels.get(name) ?? []);
  const names = getChannels()[0]?.names ?? [];
  const getSeriesList = () => getChannels().map(({ series }) => series);
  if (range || !names.length) {
    const legend =
      names.length > 1 &&
      names.map((key, index) =>
        createLegendItem(
          LINE_STYLES[index].dashes.length ? ".line.dashed" : ".line",
          LINE_STYLES[index].colour ?? "var(--accent)",
          key,
        ),
      );
    return {
      title: [h("strong", title), legend, !names.length && "no reliable values"],
      height: names.length ? LINE_LANE_HEIGHT : 20,
      draw: (context, view, height) =>
        drawLines(context, view, height, getSeriesList(), CHANNELS[name]),
    };
  }
  const rowCount = Math.min(names.length, HEATMAP_ROW_COUNT);
  return {
    title: [
      h("strong", title),
      "0 to 1",
      rowCount < names.length && `, the ${rowCount} that change most`,
    ],
    height: rowCount * HEATMAP_ROW_HEIGHT,
    draw: (context, view, height) => drawHeatmap(context, view, height, getSeriesList(), names),
  };
}

function drawLines(context, view, height, seriesList, { range, format }) {
  fillSpans(context, view, [[view.from, view.to]], 0, height, view.sunken);
  if (!seriesList.length) return;
  const low = Math.min(range[0], ...seriesList.flatMap((series) => series.minima));
  const high = Math.max(range[1], ...seriesList.flatMap((series) => series.maxima));
  const toY = (value) => 8 + ((high - value) / (high - low)) * (height - 16);
  if (low < 0)
    Object.assign(context, { fillStyle: view.edge }).fillRect(
      0,
      Math.round(toY(0)),
      view.width,
      0.5,
    );
  for (const series of seriesList) {
    LINE_STYLES.slice(0, series.width).forEach(({ colour, dashes }, column) =>
      drawLine(
        context,
        series.getVisibleRuns(view, column),
        toY,
        colour ?? view.accent,
        1.75,
        dashes,
      ),
    );
  }
  for (const value of [low, high]) drawAxisLabel(context, view, format(value), toY(value));
}

function drawHeatmap(context, view, height, seriesList, names) {
  const getSpread = (column) =>
    Math.max(...seriesList.map(({ minima, maxima }) => maxima[column] - minima[column]));
  const columns = [...names.keys()]
    .sort((a, b) => getSpread(b) - getSpread(a))
    .slice(0, HEATMAP_ROW_COUNT)
    .sort((a, b) => a - b);
  fillSpans(context, view, [[view.from, view.to]], 0, height, view.sunken);
  context.fillStyle = view.accent;
  for (const run of seriesList.flatMap((series) => series.getVisibleRuns(view, 0, names.length))) {
    for (let index = 0; index + 1 < run.length; index++) {
      const [left, right] = [Math.round(run[index].x), Math.round(run[index + 1].x)];
      columns.forEach((column, row) => {
        context.globalAlpha = run[index].values[column];
        context.fillRect(left, row * HEATMAP_ROW_HEIGHT, right - left, HEATMAP_ROW_HEIGHT - 1);
      });
    }
  }
  Object.assign(context, { globalAlpha: 1, font: context.font.replace("12px", "10px") });
  columns.forEach((column, row) =>
    drawAxisLabel(context, view, names[column], (row + 0.5) * HEATMAP_ROW_HEIGHT),
  );
}
