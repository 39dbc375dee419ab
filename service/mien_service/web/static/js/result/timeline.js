// Charts on one time axis, with a playhead. They are redrawn only when the view changes.

import { h, createButton, createIconButton } from "../dom.js";
import { formatTime } from "../format.js";
import { Lanes } from "./lanes.js";
import { createPlaybackControls } from "./playback-controls.js";

const MIN_VIEW_SECONDS = 2;
const DRAG_THRESHOLD_PIXELS = 5;

export class Timeline {
  from = 0;
  /** Called with a selected `[start, end]`. If undefined, dragging moves the playhead. */
  #onSelect;
  #selectionStart = null;
  #lanes = new Lanes();
  #width = 0;
  #isRedrawScheduled = false;
  #eventBand = h(".event-band", { hidden: true });
  #playhead = h(".playhead");
  #selection = h(".dragged", { hidden: true });

  /** `event`, if any, is a study's `{ name, start, end }`, which is marked and zoomed to. */
  constructor(player, { signal, event }, onSelect) {
    Object.assign(this, { player, duration: player.duration || 1, span: player.duration || 1 });
    this.#onSelect = onSelect;
    this.event = event && { ...event, end: Math.min(event.end, this.duration) };
    this.surface = h(
      onSelect ? ".lanes.marking" : ".lanes",
      {
        role: "slider",
        tabindex: 0,
        "aria-label": "Timeline",
        "aria-valuemin": 0,
        "aria-valuemax": this.duration,
        onpointerdown: (event) => this.#handlePointerDown(event),
        onkeydown: (event) => this.#handleKeyDown(event),
      },
      this.#lanes.element,
      this.#eventBand,
      this.#selection,
      this.#playhead,
    );
    this.surface.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    const oninput = () => this.#setViewRange(this.scroller.valueAsNumber, this.span);
    this.scroller = h("input", {
      type: "range",
      step: "any",
      "aria-label": "Part in view",
      oninput,
    });
    this.zoomOut = createIconButton("minus", "Zoom out", () => this.#zoom(3));
    this.zoomIn = createIconButton("plus", "Zoom in", () => this.#zoom(1 / 3));
    const eventButton =
      event &&
      createButton(
        ".event-button",
        () => player.seek(event.start),
        h("span", `${event.name} ${formatTime(event.start, 1)}–${formatTime(this.event.end, 1)}`),
      );
    const bar = h(".bar", createPlaybackControls(player), eventButton, this.zoomOut, this.zoomIn);
    this.element = h(
      ".timeline.card.stack",
      bar,
      this.surface,
      this.scroller,
      createKeyboardHelp(onSelect),
    );

    const resizeObserver = new ResizeObserver(() => this.redraw());
    resizeObserver.observe(this.surface);
    signal.addEventListener("abort", () => resizeObserver.disconnect());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw(), {
      signal,
    });
    player.addEventListener("time", () => this.#followPlayhead());
    const { start, end } = this.event ?? { start: player.start, end: this.duration };
    const margin = event ? (end - start) / 2 : 0;
    this.#setViewRange(start - margin, end - start + 2 * margin);
  }

  /** See `Lanes.setLanes`. */
  setLanes(lanes) {
    this.#lanes.setLanes(lanes);
    this.redraw();
  }

  redraw() {
    if (this.#isRedrawScheduled) return;
    this.#isRedrawScheduled = true;
    requestAnimationFrame(() => {
      this.#isRedrawScheduled = false;
      this.#paint();
    });
  }

  #paint() {
    this.#width = this.surface.clientWidth;
    this.#lanes.paint(this.from, this.span);
    if (this.event) this.#showBand(this.#eventBand, this.event.start, this.event.end);
    this.#positionPlayhead();
  }

  #setViewRange(from, span) {
    this.span = Math.min(Math.max(span, MIN_VIEW_SECONDS), this.duration);
    this.from = Math.min(Math.max(from, 0), this.duration - this.span);
    const showsAll = this.span >= this.duration * 0.999;
    Object.assign(this.scroller, {
      max: this.duration - this.span,
      value: this.from,
      hidden: showsAll,
    });
    [this.zoomOut.disabled, this.zoomIn.disabled] = [showsAll, this.span <= MIN_VIEW_SECONDS];
    this.redraw();
  }

  #zoom(factor, anchor) {
    const isInView = this.player.time >= this.from && this.player.time <= this.from + this.span;
    anchor ??= isInView ? this.player.time : this.from + this.span / 2;
    const span = Math.max(this.span * factor, MIN_VIEW_SECONDS);
    this.#setViewRange(anchor - ((anchor - this.from) * span) / this.span, span);
  }

  #followPlayhead() {
    const { time } = this.player;
    const hasMoved = this.surface.ariaValueNow !== time.toFixed(2);
    if (hasMoved && (time < this.from || time > this.from + this.span))
      this.#setViewRange(time - this.span / 10, this.span);
    this.surface.ariaValueNow = time.toFixed(2);
    this.surface.ariaValueText = formatTime(time, 1);
    if (this.#selectionStart !== null) this.#showSelection(this.#selectionStart, time);
    this.#positionPlayhead();
  }

  #positionPlayhead() {
    const fraction = (this.player.time - this.from) / this.span;
    this.#playhead.hidden = fraction < 0 || fraction > 1;
    this.#playhead.style.transform = `translateX(${fraction * this.#width}px)`;
  }

  #getTimeAt({ clientX }) {
    const { left, width } = this.surface.getBoundingClientRect();
    return this.from + Math.min(Math.max((clientX - left) / width, 0), 1) * this.span;
  }

  /** A touch that becomes a page scroll ends in `pointercancel` and has no effect. */
  #handlePointerDown(downEvent) {
    if (downEvent.button || !downEvent.isPrimary) return;
    const gesture = new AbortController();
    const start = this.#getTimeAt(downEvent);
    const isDrag = (event) => Math.abs(event.clientX - downEvent.clientX) > DRAG_THRESHOLD_PIXELS;
    const addListener = (type, listener) =>
      this.surface.addEventListener(type, listener, { signal: gesture.signal });
    this.surface.setPointerCapture(downEvent.pointerId);
    addListener("pointermove", (event) => {
      if (this.#onSelect && isDrag(event)) this.#showSelection(start, this.#getTimeAt(event));
      else if (isDrag(event)) this.player.seek(this.#getTimeAt(event));
    });
    addListener("pointerup", (event) => {
      if (this.#onSelect && isDrag(event)) this.#commitSelection(start, this.#getTimeAt(event));
      else this.player.seek(this.#getTimeAt(event));
    });
    addListener("lostpointercapture", () => {
      gesture.abort();
      this.#clearSelection();
    });
  }

  #showSelection(...times) {
    this.#showBand(this.#selection, ...times);
  }

  #showBand(band, ...times) {
    const [left, right] = times
      .map((time) => Math.min(Math.max((time - this.from) / this.span, 0), 1))
      .sort((a, b) => a - b);
    Object.assign(band.style, {
      left: `${left * 100}%`,
      width: `${(right - left) * 100}%`,
    });
    band.hidden = false;
  }

  #commitSelection(...times) {
    this.#onSelect(times.sort((a, b) => a - b));
    this.#clearSelection();
  }

  #clearSelection() {
    [this.#selectionStart, this.#selection.hidden] = [null, true];
  }

  #toggleKeyboardSelection() {
    if (this.#selectionStart !== null)
      return this.#commitSelection(this.#selectionStart, this.player.time);
    this.#selectionStart = this.player.time;
    this.#showSelection(this.#selectionStart, this.#selectionStart);
  }

  #handleKeyDown(event) {
    const move = (steps) => () => this.player.seek(this.player.time + (steps * this.span) / 100);
    const stride = event.shiftKey ? 10 : 1;
    const action = {
      ArrowLeft: move(-stride),
      ArrowDown: move(-stride),
      ArrowRight: move(stride),
      ArrowUp: move(stride),
      PageDown: move(-10),
      PageUp: move(10),
      Home: () => this.player.seek(0),
      End: () => this.player.seek(this.duration),
      " ": () => this.player.toggle(),
      "+": () => this.#zoom(1 / 2),
      "=": () => this.#zoom(1 / 2),
      "-": () => this.#zoom(2),
      Enter: this.#onSelect && (() => this.#toggleKeyboardSelection()),
      Escape: () => this.#clearSelection(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  /** A pinch on a trackpad arrives as a wheel event with `ctrlKey` set. */
  #handleWheel(event) {
    const { ctrlKey, metaKey, deltaX, deltaY } = event;
    if (ctrlKey || metaKey)
      this.#zoom(Math.exp(Math.min(Math.max(deltaY, -40), 40) / 100), this.#getTimeAt(event));
    else if (Math.abs(deltaX) > Math.abs(deltaY))
      this.#setViewRange(this.from + (deltaX / this.#width) * this.span, this.span);
    else return;
    event.preventDefault();
  }
}

function createKeyboardHelp(canSelect) {
  const formatKeys = (...names) => names.map((name) => [h("kbd", name), " "]);
  return h(
    "small.keys",
    [
      "Click to seek · ",
      formatKeys("←", "→"),
      "step · ",
      formatKeys("Space"),
      "play · ",
      formatKeys("+", "−"),
      "zoom",
    ],
    canSelect && [" · ", formatKeys("Enter"), "begin and end a span"],
  );
}
