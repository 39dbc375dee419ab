// Form fields for a route's options. Their types and descriptions come from the OpenAPI spec.

import { getJson } from "../api.js";
import { createField, createToggle, setChildren, h } from "../dom.js";

export const DEFAULT_MODEL_LABELS = {
  emotion: "Built-in network (eight expressions)",
  stress: "None: compare with a rest span",
};
export const THERMAL_OPTIONS = {
  thermal_fps: "Thermal frame rate",
  thermal_rotation: "Thermal rotation",
  thermal_offset: "Offset",
  thermal_box: "Face",
  thermal_scale: "Scale",
  palette: "Palette",
};
export const VIDEO_OPTIONS = { fps: "Frame rate", rotation: "Rotation" };
export const SAMPLING_OPTIONS = { sample_fps: "Sampling", max_faces: "Face limit" };
const CHANNEL_LABELS = {
  landmarks: "Mesh",
  gaze: "Gaze",
  action_units: "Action units",
  blendshapes: "Blendshapes",
  pulse: "Pulse",
};
/** All other options describe one recording, and would be wrong for the next. */
const PERSISTENT_OPTIONS = [
  "annotate",
  "bin_seconds",
  "max_faces",
  "min_quality",
  "regions",
  "sample_fps",
];
let spec;

/** `labels` maps the name of each option to show to its display label. */
export function createOptionFields(route, labels, kind) {
  const fields = h(".fields");
  spec ??= getJson("openapi.json");
  const loaded = spec.then(
    ({ paths }) => {
      const { properties } = paths[route].post.requestBody.content["multipart/form-data"].schema;
      const controls = Object.entries(labels).map(([name, label]) => {
        const schema = properties[name];
        return (
          schema && createControl(name, label, schema, selectDescription(schema.description, kind))
        );
      });
      setChildren(fields, controls);
    },
    (error) => setChildren(fields, h("p.notice.error", error.message)),
  );
  const summary = h("summary", "More options");
  const resetNotice = h("p.notice", { role: "status", hidden: true });
  const formatNames = (names) => names.map((name) => labels[name].toLowerCase()).join(", ");

  function updateSummary() {
    const names = [...getFormData(fields).keys()];
    setChildren(summary, "More options", names.length > 0 && `: ${formatNames(names)}`);
    resetNotice.hidden = true;
  }

  /** Clears the options that describe one recording, and says which. */
  function resetFileOptions() {
    const inputs = [...fields.querySelectorAll("[name]")].filter(
      ({ name, value }) => value && !PERSISTENT_OPTIONS.includes(name),
    );
    if (!inputs.length) return;
    for (const input of inputs) input.value = "";
    updateSummary();
    resetNotice.textContent = `Reset for the new file: ${formatNames(inputs.map(({ name }) => name))}.`;
    resetNotice.hidden = false;
  }

  async function showValues(options) {
    await loaded;
    setFormValues(fields, options);
    details.open = true;
    updateSummary();
  }

  const details = h("details.more", { onchange: updateSummary }, summary, fields);
  return { element: h(".stack.tight", details, resetNotice), resetFileOptions, showValues };
}

/** Checkboxes for the option `channels`. */
export function createChannelField(checkedNames = []) {
  const toggles = Object.entries(CHANNEL_LABELS).map(([value, label]) =>
    createToggle(label, { name: "channels", value, checked: checkedNames.includes(value) }),
  );
  return h("fieldset", h("legend", "Also measure"), h(".toggles", toggles));
}

/** A study's descriptions have a part for each kind of analysis. */
function selectDescription(description, kind) {
  const parts = description.split(/(?:^| )(Emotion|Stress): /);
  const index = parts.findIndex((part) => part.toLowerCase() === kind);
  return index < 0 ? description : parts[index + 1];
}

function createControl(name, label, schema, description) {
  const textParts = description.split("`");
  const hint = h(
    "small",
    textParts.map((text, index) => (index % 2 ? h("code", text) : text)),
  );
  if (schema.type === "boolean") {
    return h("label.check", h("input", { type: "checkbox", name, value: "true" }), label, hint);
  }
  // Show the API name too, because the server's error messages use it.
  const title = h("span", label, name !== label.toLowerCase() && [" ", h("code", name)]);
  if (schema.enum) {
    const options = schema.enum.map((value) => h("option", { value }, String(value)));
    return createField(
      title,
      h("select", { name }, h("option", { value: "" }, "default"), options),
      hint,
    );
  }
  const type = schema.format === "binary" ? "file" : "text";
  return createField(
    title,
    h("input", { type, name, placeholder: schema.default, autocomplete: "off" }),
    hint,
  );
}

/** A select of the models of `kind` and their versions. `defaultLabel` stands for no model. */
export function createModelField(kind, defaultLabel) {
  const select = h("select", { name: "model" });
  let availableModels = [];

  /** A selected model that no longer exists stays selected, so that no other is used silently. */
  function render(selectedValue) {
    const labels = new Map([["", defaultLabel]]);
    for (const { name, versions, shared } of availableModels) {
      const suffix = shared ? " (shared)" : "";
      labels.set(name, name + suffix);
      for (const version of versions.toReversed()) {
        const value = `${name}@${version}`;
        if (versions.length > 1 || value === selectedValue)
          labels.set(value, `${name}, version ${parseInt(version)}${suffix}`);
      }
    }
    if (!labels.has(selectedValue)) labels.set(selectedValue, `${selectedValue} (not available)`);
    setChildren(
      select,
      [...labels].map(([value, label]) => h("option", { value }, label)),
    );
    select.value = selectedValue;
  }

  render("");
  return {
    element: createField("Model", select),
    setModels(models) {
      availableModels = models.filter((model) => model.kind === kind);
      render(select.value);
    },
    /** Selects the model version that `job` was pinned to. */
    selectModelOf: (job) => render(job.model ? `${job.model}@${job.model_version}` : ""),
  };
}

/** Returns the form's visible, non-empty values as FormData. */
export function getFormData(form) {
  const values = new FormData();
  for (const input of form.querySelectorAll("[name]:not([type=radio])")) {
    if (input.closest("[hidden]") || (input.type === "checkbox" && !input.checked)) continue;
    const value = input.files ? input.files[0] : input.value.trim();
    if (value) values.append(input.name, value);
  }
  return values;
}

/** Sets the named controls in `container` to a job's `options`, and clears the others. */
export function setFormValues(container, options) {
  for (const input of container.querySelectorAll("[name]:not([type=radio], [type=file])")) {
    const values = [options[input.name] ?? []].flat().map(String);
    if (input.type === "checkbox") input.checked = values.includes(input.value);
    else input.value = values.join(", ");
  }
}
