// The front page: choose or record the input, and start an analysis.

import { getJson, saveFile, uploadForm } from "../api.js";
import { confirmUnload } from "../api-key.js";
import { createButton, createRadioGroup, h, createIcon } from "../dom.js";
import { DropZone, acceptDrops } from "../components/drop-zone.js";
import { createErrorNotice } from "../components/error-notice.js";
import {
  DEFAULT_MODEL_LABELS,
  SAMPLING_OPTIONS,
  THERMAL_OPTIONS,
  VIDEO_OPTIONS,
  getFormData,
  createChannelField,
  createModelField,
  createOptionFields,
  setFormValues,
} from "../components/option-fields.js";
import { createUploadControls } from "../components/upload-controls.js";
import { recordWebcam } from "../components/webcam.js";
import { isManifest, isThermalOnlyFormat, mayBeThermal } from "../file-types.js";
import {
  getLocalFiles,
  isRecording,
  markAsRecording,
  setLocalFiles,
  storeRecording,
} from "../local-files.js";
import { openStudyForm } from "./study.js";

const ANNOTATE_OPTION = { annotate: "Annotated video" };
const FEATURES = {
  "See it on the face": "Boxes and labels play in step with your video.",
  "Deleted after reading": "The server drops your upload as soon as the job ends.",
  "Ready for your tools": "CSV for pandas or R, JSON, ELAN and plots.",
};
let view;

/** Cached, so that selected files and an upload in progress survive navigation. */
const getView = () => (view ??= new StartView());

export const activateStartView = ({ signal }) => getView().activate(signal);

/** Opens the form that suits `files`, which were dropped on another view. */
export function openFormWithFiles(files) {
  if (getView().takeFiles(files)) location.hash = "#/";
}

/** Opens the form with the files and options of `job`, and `changes` to those options. */
export function openFormWithJob(job, changes = {}) {
  getView().loadJob(job, { ...job.options, ...changes });
  location.hash = "#/";
}

class StartView {
  uploadControls = createUploadControls("Analyse");
  modelErrors = createErrorNotice();
  models = {
    emotion: createModelField("emotion", DEFAULT_MODEL_LABELS.emotion),
    stress: createModelField("stress", DEFAULT_MODEL_LABELS.stress),
  };
  channels = createChannelField();
  options = {
    emotion: createOptionFields("/v1/emotion", {
      start: "Start",
      end: "End",
      baseline: "Baseline",
      ...SAMPLING_OPTIONS,
      ...VIDEO_OPTIONS,
      ...ANNOTATE_OPTION,
    }),
    stress: createOptionFields("/v1/stress", {
      baseline: "Baseline",
      regions: "Regions",
      ...THERMAL_OPTIONS,
      colour_bar: "Colour bar",
      ...VIDEO_OPTIONS,
      ...ANNOTATE_OPTION,
    }),
  };
  saveButton = createButton(
    ".quiet",
    () => {
      saveFile(this.video.file, this.video.file.name);
      this.unsavedRecordingController?.abort();
    },
    createIcon("download"),
    "Save",
  );
  video = new DropZone({
    label: "Video",
    prompt: "Drop a video here, or browse",
    hint: { empty: "Or a photo, or a zip of frames. Many files make a study", chosen: "Ready" },
    onchange: (previousFile) => this.handleFileChange("emotion", this.video, previousFile),
  });
  rgb = new DropZone({
    label: "RGB video",
    prompt: "RGB video",
    iconName: "camera",
    hint: { empty: "Optional: an ordinary video of the same person", chosen: "RGB" },
    onchange: (previousFile) => this.handleFileChange("stress", this.rgb, previousFile),
  });
  thermal = new DropZone({
    label: "Thermal recording",
    prompt: "Thermal recording",
    iconName: "thermal",
    hint: { empty: "SEQ, CSQ, NPY, MAT, HDF5, CSV, TIFF, video or zip", chosen: "Thermal" },
    onchange: (previousFile) => this.handleFileChange("stress", this.thermal, previousFile),
  });
  camera = h("div");
  cameraButton = createButton(
    ".quiet",
    () => this.recordFromCamera(),
    createIcon("camera"),
    "Record from the webcam",
  );

  constructor() {
    const chooser = h(
      ".chooser.stack",
      this.video.element,
      h(".actions.under-drop", this.cameraButton, this.saveButton),
    );
    const swapFiles = () => this.setPair(this.thermal.file, this.rgb.file, false);
    this.removeRgbButton = createButton(
      ".quiet",
      () => (this.rgb.file = null),
      createIcon("trash"),
      "Remove the RGB video",
    );
    this.panels = {
      emotion: h(
        ".stack",
        chooser,
        this.camera,
        this.models.emotion.element,
        this.channels,
        this.options.emotion.element,
      ),
      stress: h(
        ".stack",
        h(".pair", this.rgb.element, this.thermal.element),
        h(
          ".actions.under-drop",
          createButton(".quiet", swapFiles, createIcon("swap"), "Swap the two"),
          this.removeRgbButton,
        ),
        this.models.stress.element,
        this.options.stress.element,
      ),
    };
    this.kindSelector = createRadioGroup(
      "Analysis",
      { emotion: "Emotion", stress: "Stress" },
      (kind) => this.showKind(kind),
    );
    this.form = h(
      "form.card.stack",
      {
        onsubmit: this.uploadControls.onSubmit((onProgress, signal) =>
          this.upload(onProgress, signal),
        ),
      },
      this.kindSelector.element,
      Object.values(this.panels),
      this.modelErrors.element,
      this.uploadControls.element,
    );
    this.element = h(".start", createIntroduction(), this.form, createFeatureList());
    this.kindSelector.select("emotion");
  }

  activate(signal) {
    this.signal = signal;
    acceptDrops(
      signal,
      (files, target) => this.takeFiles(files, target),
      this.uploadControls.errors.show,
    );
    this.modelErrors.show(null);
    getJson("v1/models", { signal }).then(({ models }) => {
      for (const list of Object.values(this.models)) list.setModels(models);
    }, this.modelErrors.show);
    return this.element;
  }

  showKind(kind) {
    this.kind = kind;
    this.recordingController?.abort();
    for (const [name, panel] of Object.entries(this.panels)) panel.hidden = name !== kind;
    this.updateControls();
  }

  updateControls() {
    this.uploadControls.errors.show(null);
    this.saveButton.hidden = !isRecording(this.video.file);
    this.removeRgbButton.hidden = !this.rgb.file;
  }

  handleFileChange(kind, zone, previousFile) {
    const isReplaced = previousFile && previousFile !== zone.file;
    if (isReplaced && !this.keepsOptions) this.options[kind].resetFileOptions();
    if (isReplaced && isRecording(previousFile)) this.unsavedRecordingController?.abort();
    this.updateControls();
  }

  setPair(rgb, thermal, resetsOptions = true) {
    this.keepsOptions = !resetsOptions;
    [this.rgb.file, this.thermal.file] = [rgb, thermal];
    this.keepsOptions = false;
    this.kindSelector.select("stress");
  }

  /** Puts dropped `entries` in this form and returns true, or else opens them as a study. */
  takeFiles(entries, target) {
    const files = entries.map(({ file }) => file);
    const targetZone = [this.rgb, this.thermal].find((zone) => zone.element.contains(target));
    const isDirectory = entries.some(({ path }) => path.includes("/"));
    const thermalFiles = files.filter(({ name }) => mayBeThermal(name));
    const hasManifest = files.some(({ name }) => isManifest(name) && !mayBeThermal(name));
    const isOnStressForm = Boolean(target) && this.kind === "stress";
    if (isDirectory && targetZone) {
      throw new Error("A directory of frames must be zipped first. Drop the zip.");
    } else if (isDirectory || files.length > 2 || (hasManifest && !targetZone)) {
      openStudyForm(entries);
      return false;
    } else if (files.length === 2) {
      if (thermalFiles.length !== 1 && !isOnStressForm) {
        openStudyForm(entries);
        return false;
      }
      const thermal = thermalFiles.at(-1) ?? files[1];
      this.setPair(
        files.find((file) => file !== thermal),
        thermal,
      );
    } else if (isOnStressForm) {
      const isThermal = thermalFiles.length || this.rgb.file;
      (targetZone ?? (isThermal ? this.thermal : this.rgb)).file = files[0];
    } else if (isThermalOnlyFormat(files[0].name)) {
      this.setPair(null, files[0]);
    } else {
      this.video.file = files[0];
      this.kindSelector.select("emotion");
    }
    return true;
  }

  loadJob(job, options) {
    const { video, rgb, thermal } = getLocalFiles(job);
    if (job.kind === "stress") this.setPair(rgb, thermal);
    else {
      this.video.file = video;
      setFormValues(this.channels, options);
      this.kindSelector.select("emotion");
    }
    this.models[job.kind].selectModelOf(job);
    this.options[job.kind].showValues(options);
  }

  recordFromCamera() {
    this.uploadControls.errors.runAction(async () => {
      this.recordingController = new AbortController();
      this.signal.addEventListener("abort", () => this.recordingController.abort());
      const file = await recordWebcam(this.camera, this.recordingController.signal);
      if (file) {
        markAsRecording(file);
        this.video.file = file;
        this.unsavedRecordingController = new AbortController();
        confirmUnload(this.unsavedRecordingController.signal);
      }
      (file ? this.uploadControls.submit : this.cameraButton).focus();
    }, this.cameraButton);
  }

  async upload(onProgress, signal) {
    if (this.camera.firstChild) throw new Error("Stop or cancel the recording first.");
    const isEmotion = this.kind === "emotion";
    const requiredZone = isEmotion ? this.video : this.thermal;
    if (!requiredZone.file) throw new Error(`${requiredZone.label}: choose a file first.`);
    const files = isEmotion
      ? { video: this.video.file }
      : { rgb: this.rgb.file, thermal: this.thermal.file };
    const body = getFormData(this.form);
    for (const [name, file] of Object.entries(files)) if (file) body.append(name, file);
    const job = await uploadForm(`v1/${this.kind}`, body, onProgress, signal);
    setLocalFiles(job.id, files);
    if (isRecording(files.video) && (await storeRecording(job.id, files.video)))
      this.unsavedRecordingController?.abort();
    return job;
  }
}

function createIntroduction() {
  return h(
    ".pitch.stack",
    h("h1", "Read every face, frame by frame."),
    h(
      "p",
      "Drop a video to get expression scores for each face in it, a thermal recording to get a " +
        "stress timeline, or a directory of participants to get a table and a figure.",
    ),
  );
}

function createFeatureList() {
  const items = Object.entries(FEATURES).map(([title, text]) =>
    h("li.muted", h("strong", title), text),
  );
  return h(
    ".proof.stack",
    h("img", { src: "static/hero.svg", alt: "", width: 520, height: 190 }),
    h("ul", items),
  );
}
