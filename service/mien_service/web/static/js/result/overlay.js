// What is drawn over the video: each face's box and label, mesh, pose, gaze and strongest values.

import MESH from "../../face-mesh.json" with { type: "json" };
import { createToggle, h, setChildren } from "../dom.js";
import { formatPercent } from "../format.js";
import { CHANNELS } from "./channels.js";
import { getContrastColour, getLabelColour } from "./colours.js";
import { UNITS_PER_PIXEL } from "./track-store.js";

const LAYER_LABELS = { mesh: "Mesh", pose: "Pose", gaze: "Gaze", values: "Values" };
const IRIS_CENTRES = [468, 473];
const NOSE_TIP = 1;
const MIN_TESSELLATED_WIDTH = 70;
const LISTED_COUNT = 3;
const MIN_LISTED_VALUE = 0.3;
const toRadians = (degrees) => (degrees * Math.PI) / 180;

/** Converts a face of a TrackStore to what `Overlay.draw` takes. `name` is optional. */
export function describeFace({ label, scores, box, flags, points, channels }, labels, name) {
  const index = labels.indexOf(label);
  const listStrongest = (values = {}) =>
    Object.entries(values)
      .filter(([, value]) => value >= MIN_LISTED_VALUE)
      .sort((a, b) => b[1] - a[1])
      .slice(0, LISTED_COUNT)
      .map(([key, value]) => `${key} ${value.toFixed(1)}`)
      .join(", ");
  const pulse = channels.pulse && CHANNELS.pulse.format(channels.pulse.pulse);
  return {
    box,
    points,
    colour: getLabelColour(index),
    text: `${name ? `${name}: ` : ""}${label} ${formatPercent(scores[index])}`,
    details: [
      flags.join(", "),
      pulse,
      listStrongest(channels.action_units),
      listStrongest(channels.blendshapes),
    ].filter(Boolean),
    pose: channels.head_pose,
    gaze: channels.gaze,
  };
}

export class Overlay {
  #canvas = h("canvas");
  #boxes = h("div");
  #hiddenLayers = new Set();
  #lastFrame = [[], 1, 1];
  element = h(".overlay", this.#canvas, this.#boxes);

  /** The degrees clockwise by which the image was rotated to measure the angles. */
  rotation = 0;

  constructor(signal, { isMirrored = false } = {}) {
    this.isMirrored = isMirrored;
    const observer = new ResizeObserver(() => this.draw(...this.#lastFrame));
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** Returns a checkbox for each layer that the optional `channels` allow. */
  createToggles(channels) {
    const layers = [
      channels.includes("landmarks") && "mesh",
      "pose",
      channels.includes("gaze") && "gaze",
      "values",
    ];
    return layers.filter(Boolean).map((layer) => {
      const onchange = ({ target }) => {
        this.#hiddenLayers[target.checked ? "delete" : "add"](layer);
        this.draw(...this.#lastFrame);
      };
      return createToggle(LAYER_LABELS[layer], {
        checked: !this.#hiddenLayers.has(layer),
        onchange,
      });
    });
  }

  /** A face has `box`, `colour` and `text`, and optionally `details`, `points`, `pose` and `gaze`. */
  draw(faces, frameWidth, frameHeight) {
    this.#lastFrame = [faces, frameWidth, frameHeight];
    const { clientWidth, clientHeight } = this.element;
    [this.#canvas.width, this.#canvas.height] = [clientWidth, clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    const context = this.#canvas.getContext("2d");
    context.scale(this.#canvas.width / frameWidth, this.#canvas.height / frameHeight);
    if (this.isMirrored) context.transform(-1, 0, 0, 1, frameWidth, 0);
    for (const face of faces) this.#drawGeometry(context, face, frameWidth / (clientWidth || 1));
    setChildren(
      this.#boxes,
      faces.map((face) => this.#createBox(face, frameWidth, frameHeight)),
    );
  }

  /** `pixel` is the size of a CSS pixel in pixels of the frame. */
  #drawGeometry(context, { box: [x, y, width, height], points, pose, gaze }, pixel) {
    const getPoint = (index) => [
      points[2 * index] / UNITS_PER_PIXEL,
      points[2 * index + 1] / UNITS_PER_PIXEL,
    ];
    const strokePolylines = (polylines, colour, lineWidth) => {
      Object.assign(context, {
        strokeStyle: colour,
        lineWidth: lineWidth * pixel,
        lineCap: "round",
        lineJoin: "bevel",
      });
      context.beginPath();
      for (const polyline of polylines)
        polyline.forEach((point, index) => context[index ? "lineTo" : "moveTo"](...point));
      context.stroke();
    };
    const strokeVector = ([left, top], [right, down], length, colour) => {
      const [cos, sin] = [Math.cos, Math.sin].map((f) => f(toRadians(this.rotation)) * length);
      const line = [
        [left, top],
        [left + right * cos + down * sin, top + down * cos - right * sin],
      ];
      strokePolylines([line], "#0008", 4);
      strokePolylines([line], colour, 2.25);
    };
    if (points && !this.#hiddenLayers.has("mesh")) {
      const resolve = (polylines) => polylines.map((indices) => indices.map(getPoint));
      if (width / pixel >= MIN_TESSELLATED_WIDTH)
        strokePolylines(resolve(MESH.tessellation), "#ffffff55", 0.6);
      strokePolylines(resolve(MESH.contours), "#9fe8ff", 1.1);
    }
    if (gaze && !this.#hiddenLayers.has("gaze")) {
      const eyes = points ? IRIS_CENTRES.map(getPoint) : [[x + width / 2, y + height * 0.37]];
      for (const eye of eyes) strokeVector(eye, projectDirection(gaze), width * 0.7, "#ffe14d");
    }
    if (pose && !this.#hiddenLayers.has("pose")) {
      const nose = points ? getPoint(NOSE_TIP) : [x + width / 2, y + height * 0.6];
      const [yaw, pitch, roll] = [pose.yaw, pose.pitch, pose.roll].map(toRadians);
      strokeVector(nose, [Math.cos(roll) * Math.cos(yaw), Math.sin(roll)], width * 0.2, "#ff9b73");
      strokeVector(
        nose,
        [Math.sin(roll), -Math.cos(roll) * Math.cos(pitch)],
        width * 0.2,
        "#5fe0b0",
      );
      strokeVector(nose, projectDirection(pose), width * 0.7, "#fff");
    }
  }

  #createBox({ box: [x, y, width, height], colour, text, details }, frameWidth, frameHeight) {
    const element = h(
      ".box",
      { "--colour": colour, "--on-colour": getContrastColour(colour) },
      h("span", text),
      details?.length > 0 && !this.#hiddenLayers.has("values") && h("small", details.join("\n")),
    );
    const [percentPerX, percentPerY] = [100 / frameWidth, 100 / frameHeight];
    const left = (this.isMirrored ? frameWidth - x - width : x) * percentPerX;
    element.classList.toggle("at-top", y * percentPerY < 8);
    element.classList.toggle("at-bottom", (y + height) * percentPerY > 88);
    element.classList.toggle("at-right", left > 72);
    Object.assign(element.style, {
      left: `${left}%`,
      top: `${y * percentPerY}%`,
      width: `${width * percentPerX}%`,
      height: `${height * percentPerY}%`,
    });
    return element;
  }
}

function projectDirection({ yaw, pitch }) {
  return [Math.sin(toRadians(yaw)) * Math.cos(toRadians(pitch)), -Math.sin(toRadians(pitch))];
}
