// A stress result: scores and skin temperatures over time, with episodes, gaps and marked spans.

import {
  createButton,
  createDescriptionList,
  createLegendItem,
  setChildren,
  h,
  createSwatch,
} from "../dom.js";
import {
  METHOD_LABELS,
  formatTime,
  formatCount,
  formatNumber,
  formatPercent,
  formatSigned,
} from "../format.js";
import { AMBER, BLUE, GREY, PINK, SKY, VERMILION } from "./colours.js";
import {
  RIBBON_HEIGHT,
  fillSpans,
  createHatchPattern,
  drawAxisLabel,
  drawLine,
  drawRibbon,
} from "./drawing.js";
import { Player } from "./player.js";
import { RATES, createRateLane, formatRate } from "./rate-charts.js";
import { createScoreBars } from "./score-bars.js";
import { createRescoreForm } from "./rescore-form.js";
import { Series } from "./series.js";
import { Timeline } from "./timeline.js";

const [RGB, THERMAL, FUSED, NOSE, FOREHEAD, REASON, PULSE, BREATHING, BOX] = Array(9).keys();
const COLOURS = { stressed: VERMILION, calm: BLUE };
const EPISODE_SHADE = `${VERMILION}38`;

export function createStressResult(job, viewContext) {
  const { result, options } = job;
  const hasRgb = Boolean(job.files.rgb);
  // A thermal video plays unrotated and at its own rate, which these options would contradict.
  const hasThermalBoxes = !hasRgb && !options.thermal_rotation && !options.thermal_fps;
  const series = new Series(BOX + 4);
  const reasons = Object.keys(result.drop_reasons);
  const gaps = [];
  const skin = { low: Infinity, high: -Infinity };
  let openGap = null;

  function addRows(rows, isLast) {
    for (const row of rows) {
      const { time, nose, forehead, dropped } = row;
      series.add(time, [
        row.rgb_score,
        row.thermal_score,
        row.score,
        nose,
        forehead,
        reasons.indexOf(dropped),
        row.pulse,
        row.breathing,
        ...((hasThermalBoxes ? row.thermal_box : row.box) ?? []),
      ]);
      if (dropped && !openGap) gaps.push((openGap = [time, time]));
      if (openGap) openGap[1] = time;
      if (!dropped) openGap = null;
      skin.low = Math.min(skin.low, nose ?? Infinity, forehead ?? Infinity);
      skin.high = Math.max(skin.high, nose ?? -Infinity, forehead ?? -Infinity);
    }
    if (isLast && openGap) openGap[1] = timeline.duration;
    if (isLast) series.add(timeline.duration + 0.01);
    timeline.redraw();
    player.refresh();
  }

  function getBoxesAt(time) {
    const values = series.at(time);
    const [score, box] = [values[FUSED], values.slice(BOX)];
    if (Number.isNaN(box[0])) return [];
    if (Number.isNaN(score)) return [{ box, colour: GREY, text: "no score" }];
    const label = score > 0 ? "stressed" : "calm";
    return [{ box, colour: COLOURS[label], text: `${label} ${formatSigned(score)}` }];
  }

  function drawScores(context, view, height) {
    const top = RIBBON_HEIGHT + 3;
    const toY = (score) => top + 9 + ((1 - score) / 2) * (height - top - 18);
    drawBackground(context, view, top, height);
    drawRibbon(context, view, rescore.getSpans());
    Object.assign(context, { fillStyle: view.edge }).fillRect(0, Math.round(toY(0)), view.width, 1);
    drawLine(context, series.getVisibleRuns(view, RGB), toY, SKY, 2, [2, 3]);
    drawLine(context, series.getVisibleRuns(view, THERMAL), toY, AMBER, 1.75);
    drawLine(context, series.getVisibleRuns(view, FUSED), toY, view.ink, 2.25);
    drawAxisLabel(context, view, "↑ stressed", toY(0) - 11);
    drawAxisLabel(context, view, "↓ calm", toY(0) + 12);
  }

  function drawSkin(context, view, height) {
    const toY = (value) => 10 + ((skin.high - value) / (skin.high - skin.low || 1)) * (height - 20);
    drawBackground(context, view, 0, height);
    drawLine(context, series.getVisibleRuns(view, FOREHEAD), toY, PINK, 2, [2, 3]);
    drawLine(context, series.getVisibleRuns(view, NOSE), toY, view.accent, 1.75);
    if (skin.low > skin.high) return;
    for (const value of [skin.low, skin.high])
      drawAxisLabel(context, view, formatTemperature(value, result), toY(value));
  }

  function drawBackground(context, view, top, bottom) {
    const episodes = result.episodes.map(({ start, end }) => [start, end]);
    fillSpans(context, view, [[view.from, view.to]], top, bottom - top, view.sunken);
    fillSpans(context, view, episodes, top, bottom - top, EPISODE_SHADE, 1);
    fillSpans(context, view, gaps, top, bottom - top, createHatchPattern(context, view));
  }

  const player = new Player(job, getBoxesAt, viewContext);
  const rescore = createRescoreForm(job, viewContext.signal, () => timeline.redraw());
  const timeline = new Timeline(player, viewContext, rescore.addSpan);
  const scoreLegend = [
    createLegendItem(".line", "var(--ink)", "fused"),
    createLegendItem(".line", AMBER, "thermal"),
    hasRgb && createLegendItem(".line.dashed", SKY, "RGB"),
    createLegendItem("", `${VERMILION}70`, "episode"),
    createLegendItem(".hatched", "none", "gap"),
  ];
  const unit =
    result.thermal_unit === "celsius" ? "Skin temperature" : "Skin warmth (relative, not degrees)";
  const skinLegend = [
    createLegendItem(".line", "var(--accent)", "nose"),
    createLegendItem(".line.dashed", PINK, "forehead"),
  ];
  timeline.setLanes([
    { title: [h("strong", "Stress score"), scoreLegend], height: 170, draw: drawScores },
    { title: [h("strong", unit), skinLegend], height: 76, draw: drawSkin },
    ...Object.keys(RATES)
      .filter((name) => result[name]?.length)
      .map((name) => createRateLane(name, result)),
  ]);
  timeline.element.append(rescore.element);
  rescore.initialise();
  const cards = [
    createSummaryCard(result, player),
    createScorePanel(result, series, reasons, player),
  ];
  return {
    element: h(".result", player.element, cards, timeline.element, createDetailsCard(result)),
    addRows,
  };
}

const formatReason = (code) => code.replaceAll("_", " ").replace("rgb", "RGB");

function formatTemperature(value, { thermal_unit: unit }) {
  return unit === "celsius" ? `${value.toFixed(1)} °C` : String(Number(value.toPrecision(4)));
}

function createScorePanel(result, series, reasons, player) {
  const [timeHeading, state, rateList] = [h("h3"), h("small.state"), h("dl.values")];
  const bars = createScoreBars(
    [
      ["fused", "var(--ink)"],
      ["thermal", AMBER],
      ["RGB", SKY],
    ].slice(0, result.width ? 3 : 2),
    formatSigned,
    true,
  );
  player.addEventListener("time", () => {
    const values = series.at(player.frameTime);
    const skin = Object.entries({ Nose: values[NOSE], forehead: values[FOREHEAD] })
      .filter(([, value]) => !Number.isNaN(value))
      .map(([name, value]) => `${name} ${formatTemperature(value, result)}`);
    const reason = reasons[values[REASON]];
    bars.update([values[FUSED], values[THERMAL], values[RGB]]);
    const rates = { pulse: values[PULSE], breathing: values[BREATHING] };
    setChildren(
      rateList,
      Object.entries(rates)
        .filter(([name]) => result[name]?.length)
        .map(([name, rate]) =>
          h("div", h("dt", RATES[name].title), h("dd", formatRate(name, rate, result))),
        ),
    );
    setChildren(timeHeading, `At ${formatTime(player.time, 1)}`);
    setChildren(state, reason ? `No score here: ${formatReason(reason)}.` : skin.join(", "));
  });
  return h(
    ".panel.card.stack",
    h(".stack.tight", timeHeading, bars.element, state, rateList),
    h(".stack.tight", h("h3", METHOD_LABELS[result.method]), h("small", result.method_note)),
  );
}

function createSummaryCard(result, player) {
  const { label, episodes } = result;
  const text = label
    ? `${formatCount(episodes.length, "episode")}; ${formatPercent(result.stressed_fraction)} of scored frames are stressed.`
    : result.reason;
  const episodeButtons = episodes.map(({ start, end }) =>
    createButton("", () => player.seek(start), `${formatTime(start)}–${formatTime(end)}`),
  );
  return h(
    ".summary.card.stack",
    h("h2.verdict", label && createSwatch(COLOURS[label]), h("span", label ?? "No verdict")),
    h("small", text),
    episodeButtons.length > 0 &&
      h(".episodes.actions", { role: "group", "aria-label": "Episodes" }, episodeButtons),
  );
}

function createDetailsCard(result) {
  const { offset, validation } = result;
  const dropped = Object.entries(result.drop_reasons).map(
    ([code, frames]) => `${formatNumber(frames)} ${formatReason(code)}`,
  );
  const formatValidation = (stream) =>
    stream &&
    `${formatPercent(stream.accuracy)} accuracy; control ${formatPercent(stream.control_accuracy)}`;
  return h(
    ".about.card",
    createDescriptionList({
      "Frames scored": `${formatNumber(result.frames_scored)} of ${formatNumber(result.frames_decoded)}`,
      Coverage: result.coverage == null ? null : formatPercent(result.coverage),
      Dropped: dropped.join(", ") || "none",
      Streams: result.width ? "RGB and thermal" : "thermal alone",
      "Thermal input": [result.thermal_format, result.palette, result.thermal_unit]
        .filter(Boolean)
        .join(", "),
      "Thermal offset":
        result.width && `${offset.seconds} s${offset.estimated ? ", estimated" : ""}`,
      "RGB, held out": formatValidation(validation?.rgb),
      "Thermal, held out": formatValidation(validation?.thermal),
      "Pulse, held out": formatValidation(validation?.pulse),
      "Breathing, held out": formatValidation(validation?.breathing),
      Model: result.model,
      Detector: result.detector,
    }),
  );
}
