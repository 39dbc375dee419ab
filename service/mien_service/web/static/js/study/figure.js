// The group figure as SVG: each group's mean and its 95% interval, with the subjects behind them.

import { createLegendItem, createSvgElement, h } from "../dom.js";
import { formatCount } from "../format.js";
import { AMBER, GREEN, PINK, SKY, VERMILION } from "../result/colours.js";

const GROUP_COLOURS = ["var(--accent)", AMBER, GREEN, PINK, VERMILION, SKY];
const GROUP_DASHES = [null, "7 4", "2 4", "10 3 2 3"];
const MARGIN = { left: 46, right: 12, top: 10, bottom: 42 };

/** Returns the elements for `course`, a `GroupTimeCourse` of one measure, `width` pixels wide. */
export function createGroupFigure(course, measure, width) {
  const groups = course.series.filter(({ mean }) => mean.some((value) => value !== null));
  if (!groups.length) {
    const reason = course.relative
      ? "A change needs a line with the event baseline for the subject."
      : "No frame of it has this measure.";
    return h("p.empty.muted", `There is nothing to draw for ${course.event}. ${reason}`);
  }
  const height = Math.round(Math.min(Math.max(width * 0.62, 250), 380));
  const duration = course.times.at(-1) + course.bin_seconds;
  const [low, high] = findValueRange(groups, course.relative);
  const toX = (time) => MARGIN.left + (time / duration) * (width - MARGIN.left - MARGIN.right);
  const toY = (value) =>
    MARGIN.top + ((high - value) / (high - low)) * (height - MARGIN.top - MARGIN.bottom);
  const formatPoint = (index, value) =>
    `${toX(course.times[index] + course.bin_seconds / 2).toFixed(1)},${toY(value).toFixed(1)}`;
  // The zero-length segment makes a run of one bin visible as a dot.
  const formatLine = (values) =>
    findRuns(values)
      .map((run) => `M${run.map((index) => formatPoint(index, values[index])).join("L")}h0`)
      .join("");
  const formatBand = ({ lower, upper }) =>
    findRuns(lower)
      .map((run) => {
        const points = [
          ...run.map((index) => formatPoint(index, upper[index])),
          ...run.toReversed().map((index) => formatPoint(index, lower[index])),
        ];
        return `M${points.join("L")}Z`;
      })
      .join("");
  const getColour = (index) => GROUP_COLOURS[index % GROUP_COLOURS.length];
  const getDashes = (index) =>
    GROUP_DASHES[Math.floor(index / GROUP_COLOURS.length) % GROUP_DASHES.length];
  const createLayer = (createPaths) =>
    groups.map((group, index) =>
      createSvgElement("g", { "--colour": getColour(index) }, createPaths(group, index)),
    );
  const bottom = height - MARGIN.bottom;
  const title = `${measure.name}${course.relative ? ", change from baseline" : ""}${measure.unit ? ` (${measure.unit})` : ""}`;
  const chart = createSvgElement(
    "svg.chart",
    {
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": `Group figure: ${title} during ${course.event}`,
    },
    computeTicks(low, high, 8).map((value) => [
      createSvgElement(value ? "path.rule" : "path.rule.zero", {
        d: `M${MARGIN.left},${toY(value)}H${width - MARGIN.right}`,
      }),
      createSvgElement(
        "text",
        { x: MARGIN.left - 7, y: toY(value) + 4, "text-anchor": "end" },
        String(value).replace("-", "−"),
      ),
    ]),
    computeTicks(0, duration, width / 80).map((time) => [
      createSvgElement("path.rule.zero", { d: `M${toX(time)},${bottom}v5` }),
      createSvgElement(
        "text",
        { x: toX(time), y: bottom + 19, "text-anchor": "middle" },
        String(time),
      ),
    ]),
    createSvgElement(
      "text",
      { x: toX(duration / 2), y: height - 4, "text-anchor": "middle" },
      "Seconds from the onset",
    ),
    // A nested viewport clips the intervals at the axis.
    createSvgElement(
      "svg",
      { width, height: bottom },
      createLayer((group) => createSvgElement("path.band", { d: formatBand(group) })),
    ),
    createLayer(({ subjects }) =>
      Object.entries(subjects).map(([name, values]) =>
        createSvgElement(
          "path.subject",
          { d: formatLine(values) },
          createSvgElement("title", name),
        ),
      ),
    ),
    createLayer(({ mean }, index) =>
      createSvgElement("path.mean", { d: formatLine(mean), "stroke-dasharray": getDashes(index) }),
    ),
  );
  const legend = groups.map(({ group, subject_count: counts }, index) => {
    const subjects = formatCount(
      counts.reduce((a, b) => Math.max(a, b)),
      "subject",
    );
    return createLegendItem(
      getDashes(index) ? ".line.dashed" : ".line",
      getColour(index),
      group === null ? subjects : `${group || "(blank)"}, ${subjects}`,
    );
  });
  return [h(".legend", h("strong", title), legend), chart];
}

/** Returns the runs of consecutive indices at which `values` is not null. */
function findRuns(values) {
  const runs = [];
  values.forEach((value, index) => {
    if (value === null) return;
    if (!index || values[index - 1] === null) runs.push([]);
    runs.at(-1).push(index);
  });
  return runs;
}

/** The subjects' range, extended for the intervals by at most a quarter: a bin of two subjects has a huge one. */
function findValueRange(groups, includesZero) {
  const findExtent = (lists) =>
    lists
      .flat()
      .filter((value) => value !== null)
      .reduce(
        ([low, high], value) => [Math.min(low, value), Math.max(high, value)],
        [Infinity, -Infinity],
      );
  const [low, high] = findExtent([
    ...groups.flatMap(({ subjects }) => Object.values(subjects)),
    includesZero ? [0] : [],
  ]);
  const [lowest, highest] = findExtent([
    ...groups.flatMap(({ lower, upper }) => [lower, upper]),
    [low, high],
  ]);
  const spread = Math.max(high - low, 0.01);
  return [
    Math.max(lowest, low - spread / 4) - spread / 25,
    Math.min(highest, high + spread / 4) + spread / 25,
  ];
}

/** Returns at most about `count` multiples of 1, 2 or 5 times a power of ten. */
function computeTicks(low, high, count) {
  const minStep = (high - low) / count;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = [1, 2, 5, 10].map((factor) => factor * magnitude).find((size) => size >= minStep);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) =>
    Number(((first + index) * step).toPrecision(12)),
  );
}
