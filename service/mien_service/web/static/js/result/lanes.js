// A stack of canvas charts above one time axis.

import { h, setChildren } from "../dom.js";
import { drawTimeAxis } from "./drawing.js";

export class Lanes {
  #charts = h("div");
  #painters = new WeakMap();
  element = h("div", this.#charts, this.#createCanvas(24, drawTimeAxis));

  /** Replaces the lanes. `draw(context, view, height)` paints one, and `attributes` are optional. */
  setLanes(lanes) {
    setChildren(
      this.#charts,
      lanes.map(({ title, height, draw, attributes = {} }) =>
        h(".lane", attributes, h(".lane-title", title), this.#createCanvas(height, draw)),
      ),
    );
  }

  /** Paints the `span` seconds that start at `from`. */
  paint(from, span) {
    const width = this.element.clientWidth;
    if (!width) return;
    const style = getComputedStyle(this.element);
    const view = { from, to: from + span, width, x: (time) => ((time - from) / span) * width };
    for (const name of ["ink", "accent", "muted", "edge", "sunken"])
      view[name] = style.getPropertyValue(`--${name}`);
    for (const canvas of this.element.querySelectorAll("canvas")) {
      const { height, draw } = this.#painters.get(canvas);
      [canvas.width, canvas.height] = [width, height].map((side) =>
        Math.round(side * devicePixelRatio),
      );
      const context = canvas.getContext("2d");
      context.scale(canvas.width / width, canvas.height / height);
      Object.assign(context, { font: `500 12px ${style.fontFamily}`, textBaseline: "middle" });
      draw(context, view, height);
    }
  }

  #createCanvas(height, draw) {
    const canvas = h("canvas");
    canvas.style.height = `${height}px`;
    this.#painters.set(canvas, { height, draw });
    return canvas;
  }
}
