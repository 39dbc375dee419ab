// Plays the local file under the overlay, and owns the playback time that others observe.

import { getBlob, saveFile } from "../api.js";
import { createButton, setChildren, h } from "../dom.js";
import { acceptDrops } from "../components/drop-zone.js";
import { getBaseName } from "../format.js";
import { getLocalFiles, isRecording, setLocalFiles } from "../local-files.js";
import { createPlaceholderContent, findMismatch } from "./file-choice.js";
import { Overlay } from "./overlay.js";

/**
 * Dispatches `time` on a time change, `change` on a video, pause or mute change, and `source` when
 * `source` changes.
 */
export class Player extends EventTarget {
  time = 0;
  /** Null while no playable video is loaded. Seeking still works. */
  video = null;
  /** The user's own file as `{ url, isImage, timeOrigin }`, once it is displayed. */
  source = null;
  #showsAnnotated = false;
  /** The first frame's media time, which is row time 0. Null until that frame is presented. */
  #timeOrigin = null;
  #displayedTime = 0;
  /** Whether `time` was set by a seek, and so lies within the displayed frame, not at its start. */
  #isAtSeekTarget = true;
  #url = "";
  #mediaContainer = h(".picture");
  #placeholder = h(".absent.stack", { hidden: true });
  #fileControls = h(".toggles");
  #controls = h(".player-controls", this.#fileControls);

  /** `getFacesAt(time)` returns what `Overlay.draw` takes. `context` comes from the job view. */
  constructor(job, getFacesAt, context) {
    super();
    const { result, options, files } = job;
    Object.assign(this, {
      job,
      getFacesAt,
      context,
      errors: context.errors,
      signal: context.signal,
      duration: result.duration,
    });
    this.frameWidth = result.width ?? result.thermal_width;
    this.frameHeight = result.height ?? result.thermal_height;
    this.field = ["video", "rgb", "thermal"].find((name) => files[name]);
    this.start = Math.min(options.start ?? 0, this.duration);
    this.time = Math.min(context.event?.start ?? this.start, this.duration);
    this.overlay = new Overlay(this.signal);
    this.rotations = listRotations(options, result);
    this.element = h(
      ".player",
      h(".stage", this.#mediaContainer),
      this.#controls,
      this.#placeholder,
    );
    this.signal.addEventListener("abort", () => this.#unload());
    acceptDrops(this.signal, (entries) => this.#handleDrop(entries), this.errors.show);
    this.#showLocalFile();
  }

  /** The time of the frame on screen. During a seek, that is not yet the one at `time`. */
  get frameTime() {
    return this.#timeOrigin === null ? this.time : this.#displayedTime;
  }

  addControls(...controls) {
    this.#controls.prepend(h(".toggles", { role: "group", "aria-label": "Overlay" }, controls));
  }

  get #localFile() {
    return getLocalFiles(this.job)[this.field];
  }

  /** Release 0.1 stored a quotation mark in a file's name as browsers send it, as %22. */
  get #fileName() {
    return getBaseName(this.job.files[this.field]).replaceAll("%22", '"');
  }

  #showLocalFile() {
    if (!this.field) return this.#showOverlayAlone();
    if (this.#localFile) return this.#load(this.#localFile, false);
    this.#showPlaceholder(
      "The server does not keep uploads",
      `Choose ${this.#fileName} again to see the result on it. It stays on this device.`,
    );
  }

  /** A kept live session has rows but no video. */
  #showOverlayAlone() {
    this.#unload();
    setChildren(this.#mediaContainer, this.overlay.element);
    setChildren(
      this.#fileControls,
      h("span.small", "No video was stored. Drag along the timeline to replay the session."),
    );
  }

  #showAnnotated(control) {
    const route = `v1/jobs/${this.job.id}/annotated.mp4`;
    this.errors.runAction(async () => this.#load(await getBlob(route, this.signal), true), control);
  }

  seek(time) {
    this.time = Math.min(Math.max(time, 0), this.duration);
    this.#isAtSeekTarget = true;
    if (this.video && this.#timeOrigin !== null)
      this.video.currentTime = this.time + this.#timeOrigin;
    this.refresh();
  }

  toggle() {
    if (!this.video?.paused) return this.video?.pause();
    if (this.video.ended || this.time >= this.duration) this.seek(this.start);
    // Pausing before playback starts rejects the promise, which is harmless.
    this.video.play().catch(() => {});
  }

  refresh() {
    const time = this.field ? this.#displayedTime : this.time;
    const faces = this.#showsAnnotated ? [] : this.getFacesAt(time);
    this.overlay.rotation = this.rotations.findLast(({ start }) => start <= time).degrees;
    this.overlay.draw(faces, this.frameWidth, this.frameHeight);
    this.dispatchEvent(new Event("time"));
  }

  /** A drop supplies this result's missing file. Any other drop starts a new analysis. */
  #handleDrop(entries) {
    const isMissingFile =
      this.field &&
      !this.#localFile &&
      entries.length === 1 &&
      entries[0].file.name === this.#fileName;
    if (isMissingFile) this.#selectFile(entries[0].file);
    else this.context.openFormWithFiles(entries);
  }

  async #selectFile(file) {
    const { options } = this.job;
    const mismatch = await findMismatch(file, {
      name: this.#fileName,
      aspect: this.frameWidth / this.frameHeight,
      duration: this.duration,
      isPartial: Boolean(options.end),
    });
    if (this.signal.aborted) return;
    const useFile = () => {
      setLocalFiles(this.job.id, { ...getLocalFiles(this.job), [this.field]: file });
      this.#showLocalFile();
    };
    if (!mismatch) return useFile();
    this.#showPlaceholder(`${file.name} may be another recording`, mismatch, {
      "Analyse it": () => this.context.openFormWithFiles([{ path: file.name, file }]),
      "It is the same recording": useFile,
    });
  }

  #renderFileControls(file, isAnnotated) {
    const switchSource = ({ currentTarget }) =>
      isAnnotated ? this.#showLocalFile() : this.#showAnnotated(currentTarget);
    const isSubstitute = !isAnnotated && file.name.normalize() !== this.#fileName.normalize();
    setChildren(
      this.#fileControls,
      isSubstitute && h("span.substitute", `Playing ${file.name} in place of ${this.#fileName}`),
      isRecording(file) &&
        createButton(".toggle", () => saveFile(file, file.name), "Save the recording"),
      this.job.options.annotate &&
        createButton(
          ".toggle",
          switchSource,
          isAnnotated ? "Show my video" : "Show the annotated video",
        ),
    );
  }

  #load(file, isAnnotated) {
    this.#unload();
    this.#showsAnnotated = isAnnotated;
    this.#renderFileControls(file, isAnnotated);
    const src = (this.#url = URL.createObjectURL(file));
    const onerror = () => src === this.#url && this.#showUnsupportedFormat();
    const media = file.type.startsWith("image/")
      ? h("img", {
          src,
          alt: this.#fileName,
          onerror,
          onload: () => src === this.#url && this.#setSource({ url: src, isImage: true }),
        })
      : h("video", {
          src,
          playsinline: true,
          preload: "auto",
          onerror,
          onclick: () => this.toggle(),
        });
    // A browser that supports only the audio codec plays the audio and reports no error.
    media.onloadedmetadata = () => (media.videoWidth ? this.#attach(media) : onerror());
    // Register before loading, or the first frame's callback could be missed.
    if (media.tagName === "VIDEO") this.#observeFrames(media);
    setChildren(this.#mediaContainer, media, this.overlay.element);
    this.refresh();
  }

  #observeFrames(video) {
    const onFrame = (_, { mediaTime }) => {
      if (video.src !== this.#url) return;
      if (this.#timeOrigin === null) {
        this.#timeOrigin = this.#showsAnnotated ? mediaTime - this.start : mediaTime;
        if (this.time) video.currentTime = this.time + this.#timeOrigin;
        if (!this.#showsAnnotated)
          this.#setSource({ url: this.#url, isImage: false, timeOrigin: mediaTime });
      }
      this.#displayedTime = mediaTime - this.#timeOrigin;
      if (!video.paused && !video.seeking) this.#isAtSeekTarget = false;
      // A frame can still be presented after a pause.
      if (!this.#isAtSeekTarget) this.time = Math.min(this.#displayedTime, this.duration);
      if (this.job.options.end && this.time >= this.duration) video.pause();
      this.refresh();
      video.requestVideoFrameCallback(onFrame);
    };
    video.requestVideoFrameCallback(onFrame);
  }

  #attach(video) {
    this.video = video;
    if (this.#showsAnnotated) this.#setAspectRatio(video.videoWidth / video.videoHeight);
    for (const type of ["play", "pause", "volumechange"])
      video.addEventListener(type, () => this.#dispatchChange());
    // Under load, callbacks for the last frames arrive after playback ends, or never.
    video.onended = () => {
      this.time = Math.max(
        this.time,
        Math.min(video.currentTime - this.#timeOrigin, this.duration),
      );
      this.#displayedTime = this.time;
      this.#isAtSeekTarget = true;
      this.refresh();
    };
    this.#dispatchChange();
  }

  #showUnsupportedFormat() {
    const analyseAgain = () => this.context.openFormWithJob(this.job, { annotate: true });
    this.#showPlaceholder(
      "This browser cannot play this format",
      "The result is not affected, and the timeline works.",
      { "Analyse again with a playable copy": !this.job.options.annotate && analyseAgain },
    );
  }

  #showPlaceholder(title, text, actions = {}) {
    this.#unload();
    const playAnnotated = ({ currentTarget }) => this.#showAnnotated(currentTarget);
    const allActions = {
      ...actions,
      "Play the annotated video": this.job.options.annotate && playAnnotated,
    };
    const onFile = this.field && ((file) => this.#selectFile(file));
    setChildren(
      this.#placeholder,
      createPlaceholderContent(title, text, allActions, onFile),
    ).hidden = false;
    setChildren(this.#mediaContainer);
  }

  #unload() {
    const video = this.#mediaContainer.querySelector("video");
    URL.revokeObjectURL(this.#url);
    [this.#url, this.video, this.#timeOrigin, this.#displayedTime] = ["", null, null, 0];
    video?.removeAttribute("src");
    video?.load();
    this.#placeholder.hidden = true;
    this.#setAspectRatio(this.frameWidth / this.frameHeight);
    this.#setSource(null);
    this.#dispatchChange();
  }

  #setSource(source) {
    this.source = source;
    this.dispatchEvent(new Event("source"));
  }

  #setAspectRatio(aspect) {
    this.element.style.setProperty("--aspect", aspect);
  }

  #dispatchChange() {
    this.dispatchEvent(new Event("change"));
  }
}

/** Returns each rotation of the analysed image, by start time. Only a warning has a detected one. */
function listRotations(options, { warnings }) {
  const detected = warnings
    .map((warning) => warning.match(/rotated by (\d+) degrees clockwise from ([\d.]+) s/))
    .filter(Boolean)
    .map(([, degrees, start]) => ({ degrees: Number(degrees), start: start - 0.01 }));
  return [{ degrees: Number(options.rotation) || 0, start: -Infinity }, ...detected];
}
