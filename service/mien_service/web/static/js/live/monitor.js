// The running label, scores and charts of a live session. They follow one face.

import { createSwatch, h, setChildren } from "../dom.js";
import { formatTime } from "../format.js";
import { CHANNELS } from "../result/channels.js";
import { GREEN, getLabelColour } from "../result/colours.js";
import { RIBBON_HEIGHT, drawRibbon, fillSpans } from "../result/drawing.js";
import { createChannelLane, drawStackedScores } from "../result/face-charts.js";
import { createFramePanel } from "../result/face-panel.js";
import { Lanes } from "../result/lanes.js";
import { describeFace } from "../result/overlay.js";
import { TrackStore } from "../result/track-store.js";

const WINDOW_SECONDS = 20;
const PAINT_INTERVAL_SECONDS = 0.1;

export class Monitor {
  time = 0;
  /** The last `{ start, end }` that was recorded as the baseline. `end` is Infinity while it lasts. */
  baseline = null;
  verdict = h("h2.verdict", h("span", "Connecting"));
  /** Holds the scores' panel once a face has been seen, because its row names the labels. */
  panelContainer = h(".panel");
  #lanes = new Lanes();
  chartCard = h(".timeline.card.stack", { hidden: true }, this.#lanes.element);
  #store = null;
  #panel = null;
  /** The followed face's tracks within the window, and the last time of each. */
  #followedTracks = new Map();
  #track = null;
  #laneNames = "";
  #paintTime = -Infinity;

  constructor(channels) {
    this.channels = channels;
  }

  /** Returns the row's faces as `Overlay.draw` takes them. */
  addRow(row) {
    this.time = row.time;
    if (row.faces.length && !this.#store) this.#initialise(Object.keys(row.faces[0].scores));
    this.#store?.addRow(row);
    const faces = new Map(this.#store?.getFacesAt(row.time));
    if (!faces.has(this.#track) && faces.size)
      this.#track = row.faces.toSorted((a, b) => b.box[2] - a.box[2])[0].track;
    const face = faces.get(this.#track);
    if (face) this.#followedTracks.set(this.#track, row.time);
    const labels = this.#store?.labels;
    setChildren(
      this.verdict,
      face && createSwatch(getLabelColour(labels.indexOf(face.label))),
      h("span", face?.label ?? "No face"),
    );
    this.#panel?.update(
      `${faces.size > 1 ? `Face ${this.#track} at` : "At"} ${formatTime(row.time, 1)}`,
      face,
    );
    if (this.#store && row.time - this.#paintTime >= PAINT_INTERVAL_SECONDS) this.paint();
    return [...faces].map(([track, other]) =>
      describeFace(other, labels, faces.size > 1 && String(track)),
    );
  }

  paint() {
    if (!this.#store) return;
    const from = Math.max(this.time - WINDOW_SECONDS, 0);
    this.#paintTime = this.time;
    this.#store.removeBefore(from);
    for (const [track, time] of this.#followedTracks)
      if (time < from) this.#followedTracks.delete(track);
    this.#updateLanes();
    this.#lanes.paint(from, WINDOW_SECONDS);
  }

  #initialise(labels) {
    this.#store = new TrackStore(labels);
    this.#panel = createFramePanel(labels);
    setChildren(this.panelContainer, this.#panel.element);
    this.chartCard.hidden = false;
  }

  #getTracks = () => [...this.#followedTracks.keys()].map((track) => this.#store.getRows(track));

  /** A lane is rebuilt when its channel has its first value, as the pulse does after ten seconds. */
  #updateLanes() {
    const hasValues = (name) => this.#getTracks().some(({ channels }) => channels.has(name));
    const names = Object.keys(CHANNELS).filter((name) =>
      ["affect", "head_pose", ...this.channels].includes(name),
    );
    const laneNames = `:${names.filter(hasValues)}`;
    if (laneNames === this.#laneNames) return;
    this.#laneNames = laneNames;
    const draw = (context, view, height) => {
      fillSpans(context, view, [[view.from, view.to]], 0, height, view.sunken);
      context.clearRect(0, 0, view.x(this.time), height);
      drawStackedScores(context, view, 0, height, this.#getTracks(), this.#store.labels);
      if (this.baseline)
        drawRibbon(context, view, [
          {
            ...this.baseline,
            end: Math.min(this.baseline.end, this.time),
            label: "baseline",
            colour: GREEN,
          },
        ]);
    };
    const scoreLane = {
      title: [h("strong", "Scores"), `the last ${WINDOW_SECONDS} seconds`],
      height: RIBBON_HEIGHT + 90,
      draw,
    };
    this.#lanes.setLanes([
      scoreLane,
      ...names.map((name) => createChannelLane(name, this.#getTracks)),
    ]);
  }
}
