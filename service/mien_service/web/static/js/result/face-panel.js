// The cards beside the video: a face's overall label, and its values in one frame.

import { createLegendItem, createSwatch, h, setChildren } from "../dom.js";
import { formatCount, formatPercent } from "../format.js";
import { CHANNELS } from "./channels.js";
import { getLabelColour } from "./colours.js";
import { createScoreBars } from "./score-bars.js";

const LISTED_MEAN_COUNT = 3;

/** `happiness 34% on average`, for a person from `groupTracks`. */
export function formatHeadline({ lead, meanScores }) {
  const score = meanScores
    ? `${formatPercent(meanScores[lead.label])} on average`
    : formatPercent(lead.scores[lead.label]);
  return score + (lead.uncertain ? ", uncertain" : "");
}

export function createVerdict(person, labels) {
  const { lead, meanScores, members, frameCount } = person;
  const getColour = (label) => getLabelColour(labels.indexOf(label));
  const notes = [
    lead.pooling === "expression"
      ? `The label is that of its clearest expression, at ${formatPercent(lead.scores[lead.label])}.`
      : `Over the ${formatCount(frameCount, "frame")} with this face.`,
    members.length > 1 && `The label comes from track ${lead.track}, the longest.`,
    lead.has_baseline && "Scores are relative to its baseline.",
    members.every((face) => face.blinks) &&
      frameCount > 1 &&
      `${formatCount(members.flatMap((face) => face.blinks).length, "blink")}.`,
  ];
  const means = Object.entries(meanScores ?? {}).sort((a, b) => b[1] - a[1]);
  return [
    h(
      "h2.verdict",
      createSwatch(getColour(lead.label)),
      h("span", lead.label),
      h("small", formatHeadline(person)),
    ),
    meanScores && [
      h(
        ".mean-bar",
        means.map(([label, mean]) => h("i", { "--colour": getColour(label), "--fraction": mean })),
      ),
      h(
        ".means",
        { role: "group", "aria-label": "Mean scores" },
        means
          .slice(0, LISTED_MEAN_COUNT)
          .filter(([, mean]) => mean >= 0.005)
          .map(([label, mean]) =>
            createLegendItem("", getColour(label), `${label} ${formatPercent(mean)}`),
          ),
      ),
    ],
    h("small", notes.filter(Boolean).join(" ")),
  ];
}

/** Returns the card and its `update(heading, face)`, where `face` is from a TrackStore, or null. */
export function createFramePanel(labels) {
  const [heading, values] = [h("h3"), h("dl.values")];
  const bars = createScoreBars(
    labels.map((label, index) => [label, getLabelColour(index)]),
    formatPercent,
  );

  const seenChannels = new Set();

  function update(text, face) {
    setChildren(heading, text, !face && ": not in view");
    bars.update(face?.scores ?? labels.map(() => NaN));
    // A channel keeps its line once it has had a value, so that the card's height is steady.
    for (const name of Object.keys(face?.channels ?? {})) seenChannels.add(name);
    const lines = Object.entries(CHANNELS)
      .filter(([name, { range }]) => range && seenChannels.has(name))
      .map(([name, { title }]) => h("div", h("dt", title), h("dd", formatChannel(name, face))));
    setChildren(values, lines);
  }

  return { element: h(".panel.card.stack.tight", heading, bars.element, values), update };
}

function formatChannel(name, face) {
  const entries = Object.entries(face?.channels[name] ?? {});
  const isNamed = entries.length > 1 && name !== "affect";
  const parts = entries.map(
    ([key, value]) => (isNamed ? `${key} ` : "") + CHANNELS[name].format(value),
  );
  if (name === "quality" && face) parts.push(...face.flags);
  return parts.join(", ") || "–";
}
