// A live session: sends a video element's frames to WS /v1/live.

import { getStoredKey } from "../api-key.js";

const MAX_LONG_SIDE = 960;
const JPEG_QUALITY = 0.9;
// A hidden tab presents no frames, so there a timer captures them.
const FRAME_TIMEOUT_MS = 250;
// With only one, a round trip just over a frame's interval would halve the rate.
const MAX_UNANSWERED_FRAMES = 2;

export class LiveSession {
  /** Resolves to the summary message. Rejects after a fatal error or a lost connection. */
  summary;
  #socket;
  #canvas = document.createElement("canvas");
  #isEnding = false;
  #lastCaptureTime = 0;
  #sentCount = 0;
  #answeredCount = 0;

  /** `onRow(row, width, height)` gets each row with the size of the image that it describes. */
  constructor(video, query, { onRow, onError }) {
    this.video = video;
    const key = getStoredKey();
    const encodedKey =
      key && new TextEncoder().encode(key).toBase64({ alphabet: "base64url", omitPadding: true });
    this.#socket = new WebSocket(
      `v1/live?keep=optional&${query}`,
      key ? ["mien", `bearer.${encodedKey}`] : ["mien"],
    );
    const { promise, resolve, reject } = Promise.withResolvers();
    this.summary = promise;
    this.#socket.onopen = () => this.#sendFrames();
    this.#socket.onclose = () =>
      reject(
        new Error(
          "The live connection failed or was closed. Is Mien running, and does any proxy pass WebSockets?",
        ),
      );
    this.#socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "summary") return resolve(message);
      if (message.fatal) return reject(new Error(message.error.detail));
      if (message.type === "error") onError(new Error(message.error.detail));
      else onRow(message, this.#canvas.width, this.#canvas.height);
      if (message.frame != null) this.#answeredCount = message.frame + 1;
    };
  }

  /** Sends a control message, such as `{ type: "start_baseline" }`. */
  send(message) {
    if (this.#isOpen) this.#socket.send(JSON.stringify(message));
  }

  /** Asks for the summary. With `keep`, the server stores the session as a job. */
  end(keep) {
    this.send({ type: "end", keep });
    this.#isEnding = true;
  }

  close() {
    this.#socket.close();
  }

  get #isOpen() {
    return this.#socket.readyState === WebSocket.OPEN && !this.#isEnding;
  }

  async #sendFrames() {
    const { video } = this;
    while (this.#isOpen) {
      const metadata = await new Promise((resolve) => {
        const callbackId = video.requestVideoFrameCallback((_, frameMetadata) =>
          resolve(frameMetadata),
        );
        setTimeout(() => resolve(video.cancelVideoFrameCallback(callbackId)), FRAME_TIMEOUT_MS);
      });
      const unansweredCount = this.#sentCount - this.#answeredCount;
      if (this.#isOpen && video.videoWidth && unansweredCount < MAX_UNANSWERED_FRAMES)
        this.#sendFrame(metadata?.captureTime ?? performance.now());
    }
  }

  #sendFrame(captureTime) {
    const { video } = this;
    const scale = Math.min(MAX_LONG_SIDE / Math.max(video.videoWidth, video.videoHeight), 1);
    const [width, height] = [video.videoWidth, video.videoHeight].map((side) =>
      Math.round(side * scale),
    );
    Object.assign(this.#canvas, { width, height });
    this.#canvas
      .getContext("2d", { alpha: false, willReadFrequently: true })
      .drawImage(video, 0, 0, width, height);
    this.#lastCaptureTime = Math.max(captureTime, this.#lastCaptureTime + 1);
    // `toBlob` would wait for an idle period, which can take longer than a frame.
    const [, base64] = this.#canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",");
    this.send({ type: "time", time: this.#lastCaptureTime / 1000 });
    this.#socket.send(Uint8Array.fromBase64(base64));
    this.#sentCount += 1;
  }
}
