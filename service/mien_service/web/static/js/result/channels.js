// The channels of an emotion row that the page charts. `read` returns a face's values by name.

import { formatDegrees, formatSigned } from "../format.js";

const formatFraction = (value) => value.toFixed(2);

/** A line chart's axis covers at least `range`. A channel without one is drawn as a heatmap. */
export const CHANNELS = {
  affect: {
    title: "Valence and arousal",
    read: ({ valence, arousal }) => valence != null && { valence, arousal },
    range: [-1, 1],
    format: formatSigned,
  },
  head_pose: {
    title: "Head pose",
    read: (face) => face.head_pose,
    range: [-15, 15],
    format: formatDegrees,
  },
  gaze: { title: "Gaze", read: (face) => face.gaze, range: [-15, 15], format: formatDegrees },
  pulse: {
    title: "Pulse",
    read: (face) => face.pulse_bpm != null && { pulse: face.pulse_bpm },
    range: [60, 90],
    format: (value) => `${Math.round(value)} bpm`,
  },
  action_units: {
    title: "Action units",
    read: (face) => face.action_units,
    format: formatFraction,
  },
  blendshapes: { title: "Blendshapes", read: (face) => face.blendshapes, format: formatFraction },
  quality: {
    title: "Quality",
    read: ({ quality }) => quality != null && { quality },
    range: [0, 1],
    format: formatFraction,
  },
};
