// A thumbnail for each track, cut from the user's own file. No image comes from the server.

import { createIcon, h, setChildren } from "../dom.js";

const SIDE = 128;
const BOX_MARGIN = 1.35;

export class Thumbnails {
  #elements = new Map();
  #queue = Promise.resolve();
  #media = null;
  #hasAllRows = false;

  constructor(player, store) {
    Object.assign(this, { player, store });
    player.addEventListener("source", () => this.#reload());
  }

  /** Call this once all rows are loaded, when each track's best frame is known. */
  start() {
    this.#hasAllRows = true;
    this.#reload();
  }

  /** Returns the track's element, which shows an icon until the video is available. */
  getElement(track) {
    if (!this.#elements.has(track)) {
      this.#elements.set(track, h(".thumbnail", createIcon("person")));
      this.#enqueue(track);
    }
    return this.#elements.get(track);
  }

  /** Opens the file a second time, so that seeking does not disturb playback. */
  #reload() {
    this.#media?.controller.abort();
    this.#media = null;
    const { source } = this.player;
    if (!source || !this.#hasAllRows) return;
    const controller = new AbortController();
    const element = h(source.isImage ? "img" : "video", { src: source.url, preload: "auto" });
    controller.signal.addEventListener("abort", () => {
      element.removeAttribute("src");
      element.load?.();
    });
    this.#media = { ...source, element, controller };
    this.#queue = waitForEvent(this.#media, source.isImage ? "load" : "loadeddata");
    for (const track of this.#elements.keys()) this.#enqueue(track);
  }

  #enqueue(track) {
    const media = this.#media;
    if (media) this.#queue = this.#queue.then(() => this.#drawThumbnail(media, track));
  }

  async #drawThumbnail(media, track) {
    const { element, isImage, timeOrigin } = media;
    const { bestView } = this.store.getRows(track);
    if (!bestView) return;
    if (!isImage) {
      element.currentTime = timeOrigin + bestView.time + 0.002;
      await waitForEvent(media, "seeked");
    }
    const scale = (element.videoWidth ?? element.naturalWidth) / this.player.frameWidth;
    const [x, y, width, height] = bestView.box.map((value) => value * scale);
    const side = Math.max(width, height) * BOX_MARGIN;
    const canvas = h("canvas", {
      width: SIDE,
      height: SIDE,
      role: "img",
      "aria-label": `Face ${track}`,
    });
    canvas
      .getContext("2d")
      .drawImage(
        element,
        x + (width - side) / 2,
        y + (height - side) / 2,
        side,
        side,
        0,
        0,
        SIDE,
        SIDE,
      );
    setChildren(this.#elements.get(track), canvas);
  }
}

/** Never resolves once the media has been replaced, which drops the work that is queued on it. */
function waitForEvent({ element, controller: { signal } }, type) {
  return new Promise((resolve) => element.addEventListener(type, resolve, { once: true, signal }));
}
