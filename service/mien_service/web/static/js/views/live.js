// The live view: the camera with its faces drawn on it, running charts, and the session's controls.

import { getJson } from "../api.js";
import { confirmUnload } from "../api-key.js";
import { createButton, createIcon, h, setChildren } from "../dom.js";
import { createErrorNotice } from "../components/error-notice.js";
import { createChannelField, getFormData } from "../components/option-fields.js";
import { openCamera } from "../components/webcam.js";
import { Monitor } from "../live/monitor.js";
import { LiveSession } from "../live/session.js";
import { createVerdict } from "../result/face-panel.js";
import { Overlay } from "../result/overlay.js";
import { groupTracks } from "../result/people.js";

const HINTS = [
  "Face the camera, with the light in front of you.",
  "Record a baseline to score against your own rest face.",
  "The pulse needs ten seconds of a still, evenly lit face.",
  "Leaving this view ends the session without keeping it.",
];

export function createLiveView({ signal }) {
  const errors = createErrorNotice();
  const channelField = createChannelField(["landmarks"]);
  const body = h(".result.live");
  const startButton = createButton(
    ".primary",
    () => errors.runAction(runSession, startButton),
    createIcon("camera"),
    "Start the camera",
  );

  /** `summary` and `chartCard` are those of the session that has just ended, if any. */
  function showIdle(summary, chartCard) {
    const text =
      "Frames go to this server and are never stored. The scores are stored only if you keep the session.";
    setChildren(
      body,
      h(
        ".player",
        h(
          ".absent.stack",
          h("p", h("strong", "Scores from your camera, as they happen"), text),
          startButton,
        ),
      ),
      h(
        ".summary.card.stack",
        summary && createSummary(summary),
        channelField,
        !summary &&
          h(
            "ul.suggestions.small.muted",
            HINTS.map((hint) => h("li", hint)),
          ),
      ),
      chartCard,
    ).dataset.state = "idle";
  }

  async function runSession() {
    // A WebSocket's handshake cannot report a wrong key, so a request checks it first.
    await getJson("v1/identity", { signal });
    const stream = await openCamera();
    const controller = new AbortController();
    const sessionSignal = AbortSignal.any([signal, controller.signal]);
    const channels = getFormData(channelField).getAll("channels");
    const monitor = new Monitor(channels);
    let summary;
    try {
      signal.throwIfAborted();
      confirmUnload(sessionSignal);
      summary = await showSession(body, stream, monitor, errors, sessionSignal);
    } finally {
      controller.abort();
      for (const track of stream.getTracks()) track.stop();
      showIdle(summary, monitor.chartCard);
      startButton.focus();
    }
    if (summary.job && !signal.aborted) location.hash = `#/jobs/${summary.job}`;
  }

  showIdle();
  return h(".stack", h("h1", "Live"), errors.element, body);
}

/** Shows a running session in `body`, and resolves to its summary. */
function showSession(body, stream, monitor, errors, signal) {
  const video = h("video.mirrored", { autoplay: true, playsinline: true, "aria-label": "Camera" });
  Object.assign(video, { srcObject: stream, muted: true });
  const overlay = new Overlay(signal, { isMirrored: true });
  const player = h(
    ".player",
    { "--aspect": 4 / 3 },
    h(".stage", h(".picture", video, overlay.element)),
    h(
      ".player-controls",
      h(
        ".toggles",
        { role: "group", "aria-label": "Overlay" },
        overlay.createToggles(monitor.channels),
      ),
    ),
  );
  video.onresize = () =>
    video.videoHeight && player.style.setProperty("--aspect", video.videoWidth / video.videoHeight);
  const session = new LiveSession(
    video,
    new URLSearchParams(monitor.channels.map((name) => ["channels", name])),
    {
      onRow(row, width, height) {
        body.dataset.state = "running";
        controls.disabled &&= isEnding;
        overlay.draw(monitor.addRow(row), width, height);
      },
      onError: errors.show,
    },
  );
  let isEnding = false;

  function endSession(keep) {
    isEnding = controls.disabled = true;
    session.end(keep);
  }

  function toggleBaseline() {
    const isRecording = monitor.baseline?.end === Infinity;
    session.send({ type: isRecording ? "end_baseline" : "start_baseline" });
    if (isRecording) monitor.baseline.end = monitor.time;
    else monitor.baseline = { start: monitor.time, end: Infinity };
    baselineButton.textContent = isRecording ? "Record a new baseline" : "End the baseline";
    hint.textContent = isRecording
      ? "Scores are now relative to that rest face."
      : "Keep a resting face for a few seconds, then end the baseline.";
  }

  const baselineButton = createButton("", toggleBaseline, "Record a baseline");
  const hint = h(
    "small",
    { role: "status" },
    "A baseline makes scores relative to your rest face.",
  );
  const controls = h(
    "fieldset.stack.tight",
    { disabled: true, "aria-label": "Session" },
    baselineButton,
    hint,
    h(
      ".actions",
      createButton(".primary", () => endSession(true), "Stop and keep"),
      createButton("", () => endSession(false), "Discard"),
    ),
  );
  signal.addEventListener("abort", () => session.close());
  stream.getVideoTracks()[0].onended = () =>
    errors.show(new Error("The camera has stopped. You can still keep the session."));
  setChildren(
    body,
    player,
    h(".summary.card.stack", monitor.verdict, controls),
    monitor.panelContainer,
    monitor.chartCard,
  ).dataset.state = "connecting";
  return session.summary;
}

function createSummary({ result }) {
  const [person] = result ? groupTracks(result, { names: {}, merges: {} }) : [];
  return h(
    ".stack.tight",
    h("small", "The last session"),
    person ? createVerdict(person, result.labels) : h("h2.verdict", "No face"),
  );
}
