// What the player shows in place of a video, and the check of a file that the user chooses for it.

import { createButton, h } from "../dom.js";
import { createFileInput } from "../components/drop-zone.js";
import { formatTime } from "../format.js";

const ASPECT_TOLERANCE = 0.02;
const DURATION_TOLERANCE_SECONDS = 0.5;

/** `actions` maps each button's label to its listener, or to a falsy value to omit it. */
export function createPlaceholderContent(title, text, actions, onFile) {
  const input = createFileInput("Your video", ([{ file }]) => onFile(file), { hidden: true });
  const buttons = Object.entries({
    ...actions,
    "Choose the video": onFile && (() => input.click()),
  }).map(([label, listener]) => listener && createButton("", listener, label));
  return [h("p", { role: "status" }, h("strong", title), text), h(".actions", input, buttons)];
}

/**
 * Resolves to why `file` is probably not the recording `expected`, which has a `name`, an `aspect`
 * ratio and a `duration`, or to null. If `expected.isPartial`, the recording may be longer.
 */
export async function findMismatch(file, expected) {
  if (file.name.normalize() !== expected.name.normalize())
    return `This result is of ${expected.name}.`;
  const { videoWidth, videoHeight, duration } = await readMetadata(file);
  if (!videoWidth) return null;
  if (Math.abs(videoWidth / videoHeight / expected.aspect - 1) > ASPECT_TOLERANCE)
    return "It has the same name, but another aspect ratio.";
  // A browser's own recordings state no duration.
  const excess = Number.isFinite(duration) ? duration - expected.duration : 0;
  if ((expected.isPartial ? -excess : Math.abs(excess)) > DURATION_TOLERANCE_SECONDS)
    return `It lasts ${formatTime(duration, 1)}, and the result ${formatTime(expected.duration, 1)}.`;
  return null;
}

async function readMetadata(file) {
  const video = h("video", { src: URL.createObjectURL(file), preload: "metadata" });
  await new Promise((resolve) => (video.onloadedmetadata = video.onerror = resolve));
  URL.revokeObjectURL(video.src);
  return video;
}
