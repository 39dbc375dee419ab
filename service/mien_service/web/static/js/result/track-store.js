// The rows of an emotion job or a live session, by track.

import { CHANNELS } from "./channels.js";
import { Series } from "./series.js";

/** Landmarks are stored as 16-bit x and y in these fractions of a pixel. */
export const UNITS_PER_PIXEL = 4;

class TrackRows {
  /** For each channel that has had a value, its `{ names, series }`. */
  channels = new Map();
  /** The `{ time, box }` of the frame that shows the face best. */
  bestView = null;
  /** What is not a number, for each row of `scores`; null where the face is absent. */
  #attributes = [];

  constructor(labels) {
    this.labels = labels;
    this.scores = new Series(labels.length);
  }

  /** Without `face`, adds a gap. */
  add(time, face) {
    this.scores.add(time, face && this.labels.map((label) => face.scores[label]));
    this.#attributes.push(
      face
        ? {
            label: face.label,
            box: face.box,
            flags: face.quality_flags ?? [],
            points: packLandmarks(face.landmarks),
          }
        : null,
    );
    for (const [name, { read }] of Object.entries(CHANNELS)) {
      const values = face && read(face);
      if (values && !this.channels.has(name)) {
        const names = Object.keys(values).filter((key) => key !== "_neutral");
        this.channels.set(name, { names, series: new Series(names.length) });
      }
      const channel = this.channels.get(name);
      channel?.series.add(time, values ? channel.names.map((key) => values[key]) : []);
    }
    const rank = face ? (face.quality ?? 1) * face.box[2] : -1;
    if (rank > (this.bestView?.rank ?? -1)) this.bestView = { time, box: face.box, rank };
  }

  /** Returns `{ label, box, flags, points, scores, channels }`, or null if the face is absent. */
  getFaceAt(time) {
    const attributes = this.#attributes[this.scores.findRow(time)];
    if (!attributes) return null;
    const channels = {};
    for (const [name, { names, series }] of this.channels) {
      const values = series.at(time);
      if (!Number.isNaN(values[0]))
        channels[name] = Object.fromEntries(names.map((key, index) => [key, values[index]]));
    }
    return { ...attributes, scores: this.scores.at(time), channels };
  }

  removeBefore(time) {
    this.#attributes.splice(0, this.scores.removeBefore(time));
    for (const { series } of this.channels.values()) series.removeBefore(time);
  }
}

function packLandmarks(landmarks) {
  if (!landmarks) return null;
  const points = new Int16Array(landmarks.length * 2);
  landmarks.forEach(([x, y], index) => {
    points[2 * index] = Math.round(x * UNITS_PER_PIXEL);
    points[2 * index + 1] = Math.round(y * UNITS_PER_PIXEL);
  });
  return points;
}

export class TrackStore {
  #tracks = new Map();
  #visibleTracks = [];

  constructor(labels) {
    this.labels = labels;
  }

  /** Returns the rows of `track`, which are empty until it has appeared. */
  getRows(track) {
    if (!this.#tracks.has(track)) this.#tracks.set(track, new TrackRows(this.labels));
    return this.#tracks.get(track);
  }

  addRow({ time, faces }) {
    const currentTracks = faces.map((face) => face.track);
    for (const track of this.#visibleTracks)
      if (!currentTracks.includes(track)) this.getRows(track).add(time);
    for (const face of faces) this.getRows(face.track).add(time, face);
    this.#visibleTracks = currentTracks;
  }

  /** Returns `[track, face]` for each face that is in view at `time`. */
  getFacesAt(time) {
    return [...this.#tracks]
      .map(([track, rows]) => [track, rows.getFaceAt(time)])
      .filter(([, face]) => face);
  }

  /** Frees the rows before `time`, and the tracks that ended before it. */
  removeBefore(time) {
    for (const [track, rows] of this.#tracks) {
      if (rows.scores.times.at(-1) < time && !this.#visibleTracks.includes(track))
        this.#tracks.delete(track);
      else rows.removeBefore(time);
    }
  }
}
