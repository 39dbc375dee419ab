// The models on the server, and the form that trains or imports another.

import { getIdentity, getJson, uploadForm } from "../api.js";
import { createRadioGroup, createField, setChildren, h } from "../dom.js";
import { DropZone, acceptDrops } from "../components/drop-zone.js";
import { createErrorNotice } from "../components/error-notice.js";
import { createModelCard } from "../components/model-card.js";
import { THERMAL_OPTIONS, getFormData, createOptionFields } from "../components/option-fields.js";
import { createUploadControls } from "../components/upload-controls.js";

const PAPER_OPTION = { paper: "Follow the paper exactly" };
const TRAINING_FORMS = {
  emotion: {
    instructions:
      "Zip a directory of clips for each label, or clips and a manifest.csv with the columns video, label and subject.",
    options: { region: "Region", window: "Window", rate: "Rate", size: "Size", ...PAPER_OPTION },
  },
  stress: {
    instructions:
      "Zip the recordings and a manifest.csv with the columns thermal, rgb (optional), subject, start, end and label.",
    options: { ...THERMAL_OPTIONS, normalisation: "Normalisation", ...PAPER_OPTION },
  },
};
let training;

export function createModelsView({ signal }) {
  const errors = createErrorNotice();
  const list = h(".stack");
  const loadModels = () =>
    errors.runAction(async () => {
      const { models } = await getJson("v1/models", { signal });
      const { is_operator: isOperator } = await getIdentity();
      setChildren(
        list,
        models.map((model) =>
          createModelCard(model, errors, (isOperator || !model.shared) && loadModels),
        ),
        createBuiltInCard(models),
      );
    });
  // Cached, so that an upload in progress survives navigation.
  training ??= createTrainingForm();
  acceptDrops(signal, ([{ file }]) => (training.zone.file = file), training.errors.show);
  loadModels();
  return h(".stack", h("h1", "Models"), errors.element, h(".models", list, training.form));
}

function createBuiltInCard(models) {
  return h(
    "article.card.stack.tight",
    h("h2", "Built-in network"),
    h(
      "p.muted",
      "Scores neutral, happiness, surprise, sadness, anger, disgust, fear and contempt in each " +
        "frame. It is used whenever you choose no other model.",
    ),
    !models.length &&
      h(
        "p.muted",
        "For labels of your own, or for stress, train a model on your recordings. It will show " +
          "here with its confusion matrix.",
      ),
  );
}

/** The server refuses such a name too, but only after the upload. */
async function checkModelName(name, kind, signal) {
  const { models } = await getJson("v1/models", { signal });
  const existing = models.find((model) => model.name === name && model.kind !== kind);
  if (existing)
    throw new Error(
      `The ${existing.kind} model ${name} already has this name. Choose another name for the ${kind} model.`,
    );
}

function createTrainingForm() {
  const uploadControls = createUploadControls("Train");
  const name = h("input", {
    name: "name",
    required: true,
    maxlength: 64,
    autocomplete: "off",
    autocapitalize: "off",
  });
  const isImport = () => /\.mien$/i.test(zone.file?.name ?? "");
  const zone = new DropZone({
    label: "Training data",
    prompt: "Drop a zip here, or browse",
    hint: { empty: "Or a .mien file, to import a model", chosen: "Ready" },
    onchange() {
      uploadControls.errors.show(null);
      uploadControls.submit.textContent = isImport() ? "Import" : "Train";
      settings.hidden = kindSelector.element.hidden = isImport();
    },
  });
  const panels = Object.entries(TRAINING_FORMS).map(([kind, { instructions, options }]) =>
    h(
      ".stack",
      { "data-kind": kind },
      h("input", { type: "hidden", name: "kind", value: kind }),
      h("small", instructions),
      createOptionFields("/v1/models", options).element,
    ),
  );
  const settings = h("div", panels);
  const kindSelector = createRadioGroup(
    "Kind of model",
    { emotion: "Emotion", stress: "Stress" },
    (kind) => {
      for (const panel of panels) panel.hidden = panel.dataset.kind !== kind;
    },
  );

  async function uploadModel(onProgress, signal) {
    if (!zone.file) throw new Error("Choose a zip or a model file first.");
    const body = isImport() ? new FormData() : getFormData(form);
    body.append(isImport() ? "file" : "data", zone.file);
    if (!isImport()) await checkModelName(body.get("name"), body.get("kind"), signal);
    const route = isImport()
      ? `v1/models/${encodeURIComponent(name.value.trim())}/import`
      : "v1/models";
    return uploadForm(route, body, onProgress, signal);
  }

  const form = h(
    "form.card.stack",
    { onsubmit: uploadControls.onSubmit(uploadModel) },
    h("h2", "Train your own"),
    kindSelector.element,
    zone.element,
    createField("Name", name, h("small", "The name of a model of the same kind adds a version.")),
    settings,
    uploadControls.element,
  );
  kindSelector.select("emotion");
  return { form, zone, errors: uploadControls.errors };
}
