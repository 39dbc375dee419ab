// Webcam recording, without audio. This module uploads nothing.

import { createButton, h } from "../dom.js";
import { formatTime } from "../format.js";

const CAMERA_ERROR_MESSAGES = {
  NotAllowedError: "The browser may not use the camera. Allow it for this site, and try again.",
  NotFoundError: "No camera was found.",
  NotReadableError: "The camera cannot be started. Another program may be using it.",
};

/** Shows the camera in `container`. Resolves to a file, or to null if nothing was recorded. */
export async function recordWebcam(container, signal) {
  const stream = await openCamera();
  const preview = h("video", { autoplay: true, playsinline: true, "aria-label": "Camera" });
  Object.assign(preview, { srcObject: stream, muted: true });
  const timer = h("span", { role: "timer" });
  const chunks = [];
  let intervalId;
  try {
    signal.throwIfAborted();
    const recorder = new MediaRecorder(stream);
    recorder.ondataavailable = (event) => chunks.push(event.data);
    const isConfirmed = await new Promise((resolve) => {
      const isRecording = () => recorder.state === "recording";
      const toggle = createButton(
        ".primary",
        () => (isRecording() ? recorder.stop() : startRecording()),
        "Record",
      );
      function startRecording() {
        const startTime = performance.now();
        const updateTimer = () =>
          (timer.textContent = `● ${formatTime(Math.floor((performance.now() - startTime) / 1000))}`);
        recorder.start(1000);
        intervalId = setInterval(updateTimer, 200);
        toggle.textContent = "Stop";
      }
      recorder.onstop = () => resolve(true);
      // Leaving the view turns the camera off, and keeps what was recorded.
      signal.addEventListener("abort", () => (isRecording() ? recorder.stop() : resolve(false)));
      const actions = h(
        ".actions",
        toggle,
        createButton("", () => resolve(false), "Cancel"),
        timer,
      );
      container.replaceChildren(h(".webcam.stack", preview, actions));
      toggle.focus();
    });
    return isConfirmed && chunks.some((chunk) => chunk.size) ? createFile(chunks) : null;
  } finally {
    clearInterval(intervalId);
    for (const track of stream.getTracks()) track.stop();
    container.replaceChildren();
  }
}

/** Resolves to the camera's MediaStream, or rejects with a message for the user. */
export async function openCamera() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers open the camera only for pages on localhost or HTTPS.");
  }
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
  } catch (error) {
    throw new Error(
      CAMERA_ERROR_MESSAGES[error.name] ?? `The camera cannot be opened: ${error.message}`,
    );
  }
}

function createFile(chunks) {
  const { type } = chunks[0];
  const timestamp = new Date().toLocaleString("sv").replaceAll(":", "").replace(" ", "-");
  return new File(chunks, `webcam-${timestamp}.${type.includes("mp4") ? "mp4" : "webm"}`, { type });
}
