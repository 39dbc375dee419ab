// The study form: many recordings, a table of their subjects and events, and the options.

import { getJson, postForm } from "../api.js";
import { createButton, createField, createIcon, h, setChildren } from "../dom.js";
import { acceptDrops, createFileInput } from "../components/drop-zone.js";
import { createErrorNotice } from "../components/error-notice.js";
import {
  DEFAULT_MODEL_LABELS,
  SAMPLING_OPTIONS,
  THERMAL_OPTIONS,
  VIDEO_OPTIONS,
  createChannelField,
  createModelField,
  createOptionFields,
  getFormData,
} from "../components/option-fields.js";
import { createUploadControls } from "../components/upload-controls.js";
import { isManifest, isMediaFile, isSystemFile, isUrl, isZip } from "../file-types.js";
import { compareText, formatBytes, formatCount, getBaseName, removeSuffix } from "../format.js";
import { studyFilesByJobId } from "../local-files.js";
import { FILE_COLUMNS, ManifestTable } from "../study/manifest-table.js";
import { createPathMatcher, uploadStudy } from "../study/uploads.js";

const OPTIONS = {
  emotion: {
    bin_seconds: "Bin width",
    min_quality: "Minimum quality",
    ...SAMPLING_OPTIONS,
    ...VIDEO_OPTIONS,
  },
  stress: { bin_seconds: "Bin width", regions: "Regions", ...THERMAL_OPTIONS, ...VIDEO_OPTIONS },
};
const MAX_MANIFEST_CANDIDATES = 5;
const MAX_LISTED_NAMES = 3;
let view;

/** Cached, so that the files, the table and an upload in progress survive navigation. */
const getView = () => (view ??= new StudyView());

export const activateStudyView = ({ signal }) => getView().activate(signal);

/** Opens the form as a new study of `entries`, each `{ path, file }`. */
export function openStudyForm(entries) {
  getView().clear();
  getView().addFiles(entries);
  location.hash = "#/study";
}

class StudyView {
  /** By path. */
  files = new Map();
  uploadControls = createUploadControls("Analyse the study");
  table = new ManifestTable({
    isMissing: (cell) => this.isMissing(cell),
    onChange: () => this.render(),
  });
  name = h("input", { maxlength: 100, autocomplete: "off", placeholder: "study" });
  notices = h(".stack.tight");
  prompt = h(".stack.tight");
  clearButton = createButton(".quiet", () => this.clear(), createIcon("trash"), "Start over");
  models = {};
  options = {};
  panels = {};

  constructor() {
    for (const [kind, labels] of Object.entries(OPTIONS)) {
      this.models[kind] = createModelField(kind, DEFAULT_MODEL_LABELS[kind]);
      this.options[kind] = createOptionFields("/v1/studies/drafts", labels, kind);
      this.panels[kind] = h(
        ".stack",
        h(".fields", this.models[kind].element, kind === "emotion" && createChannelField()),
        this.options[kind].element,
      );
    }
    const addFiles = (entries) => this.addFiles(entries);
    const directoryInput = createFileInput("Study directory", addFiles, {
      webkitdirectory: true,
      hidden: true,
    });
    this.dropZone = h(
      "label.drop",
      createFileInput("Study files", addFiles, { multiple: true }),
      this.prompt,
    );
    const hint =
      "One line for each event in each recording. Times are seconds or m:ss, and the event named baseline is its subject's reference.";
    this.tableCard = h(
      ".card.stack",
      h("div", h("h2", "Subjects and events"), h("small", hint)),
      this.table.element,
    );
    this.settings = h(
      ".stack",
      h(".fields", createField("Name", this.name)),
      Object.values(this.panels),
    );
    this.form = h(
      "form.card.stack",
      {
        onsubmit: this.uploadControls.onSubmit((onProgress, signal) =>
          this.upload(onProgress, signal),
        ),
      },
      this.settings,
      this.uploadControls.element,
    );
    this.dropErrors = createErrorNotice();
    this.element = h(
      ".study.stack",
      h(
        "div",
        h("h1", "Study"),
        h(
          "p.muted",
          "From many recordings to a table with a line for each event, and a group figure.",
        ),
      ),
      h(
        ".card.stack",
        this.dropZone,
        h(
          ".actions.under-drop",
          directoryInput,
          createButton(
            ".quiet",
            () => directoryInput.click(),
            createIcon("directory"),
            "Choose a directory",
          ),
          this.clearButton,
        ),
        this.dropErrors.element,
        this.notices,
      ),
      this.tableCard,
      this.form,
    );
    this.clear();
  }

  activate(signal) {
    acceptDrops(signal, (entries) => this.addFiles(entries), this.dropErrors.show);
    getJson("v1/models", { signal }).then(({ models }) => {
      for (const field of Object.values(this.models)) field.setModels(models);
    }, this.dropErrors.show);
    return this.element;
  }

  clear() {
    Object.assign(this, {
      files: new Map(),
      kind: "emotion",
      manifestName: null,
      hasZip: false,
      isSubmitted: false,
    });
    this.matchPaths = createPathMatcher([]);
    this.name.value = "";
    this.dropErrors.show(null);
    for (const options of Object.values(this.options)) options.resetFileOptions();
    this.table.setContent(["video"], []);
  }

  /** Files add to a study that has not been submitted, and otherwise start a new one. */
  addFiles(allEntries) {
    if (this.isSubmitted) this.clear();
    const [, directory] = allEntries[0].path.match(/^([^/]+)\//) ?? [];
    const isOneDirectory =
      directory &&
      !this.files.size &&
      allEntries.every(({ path }) => path.startsWith(`${directory}/`));
    const entries = allEntries
      .map(({ path, file }) => ({
        path: isOneDirectory ? path.slice(directory.length + 1) : path,
        file,
      }))
      .filter(({ path }) => !isSystemFile(path))
      .sort((a, b) => compareText(a.path, b.path));
    if (isOneDirectory) this.name.value ||= directory;
    this.dropErrors.runAction(async () => {
      const newPaths = [];
      for (const entry of entries) {
        entry.path = this.findFreePath(entry);
        if (!this.files.has(entry.path)) newPaths.push(entry.path);
        this.files.set(entry.path, entry.file);
      }
      this.matchPaths = createPathMatcher([...this.files.keys()]);
      this.hasZip = this.files.keys().some(isZip);
      if (this.hasZip && this.files.size === 1) this.name.value ||= removeSuffix(entries[0].path);
      try {
        await this.loadManifest(entries);
      } finally {
        const mediaPaths = this.manifestName ? [] : newPaths.filter(isMediaFile);
        this.table.addLines(
          mediaPaths.map((path) => ({
            video: path,
            subject: removeSuffix(path),
            event: "recording",
          })),
        );
      }
    });
  }

  /** Another file of the same name goes into a numbered directory, unless a manifest names it. */
  findFreePath({ path, file }) {
    for (let number = 1; ; number++) {
      const candidate = number > 1 ? `${number}/${path}` : path;
      const other = this.files.get(candidate) ?? file;
      const isSameFile = other.size === file.size && other.lastModified === file.lastModified;
      if (isSameFile || this.manifestName) return candidate;
    }
  }

  /** Fills the table from the first table among `entries` that the server accepts as a manifest. */
  async loadManifest(entries) {
    const referencedPaths = this.getReferencedFiles();
    const getRank = ({ path }) => path.split("/").length * 2 - /manifest/i.test(path);
    const candidates = entries
      .filter(({ path }) => isManifest(path) && !referencedPaths.has(path))
      .sort((a, b) => getRank(a) - getRank(b))
      .slice(0, MAX_MANIFEST_CANDIDATES);
    let firstError;
    for (const { path, file } of candidates) {
      try {
        const { analysis, columns, rows } = await postForm("v1/studies/preview", file);
        Object.assign(this, { kind: analysis, manifestName: path });
        this.name.value ||= removeSuffix(getBaseName(path));
        this.files.delete(path);
        return this.table.setContent(columns, rows);
      } catch (error) {
        firstError ??= new Error(`${path} was not used as the manifest. ${error.message}`);
      }
    }
    if (firstError) throw firstError;
  }

  /** The server fetches a URL itself, and only it can look into a zip. */
  isMissing(cell) {
    return !isUrl(cell) && !this.matchPaths(cell).length && !this.hasZip;
  }

  getReferencedFiles() {
    // A stress manifest's palette may be the image of a colour bar.
    const cells = this.table.getValues([...FILE_COLUMNS, "palette"]);
    const directory = this.manifestName?.replace(/[^/]*$/, "") ?? "";
    const paths = cells.flatMap((cell) =>
      this.files.has(directory + cell) ? directory + cell : this.matchPaths(cell),
    );
    return new Map(paths.map((path) => [path, this.files.get(path)]));
  }

  /** A zip that no line names holds the recordings, and perhaps the manifest. */
  getArchive() {
    const paths = [...this.files.keys()].filter(isZip);
    return paths.length === 1 && !this.getReferencedFiles().size ? this.files.get(paths[0]) : null;
  }

  render() {
    const [archive, usedFiles] = [this.getArchive(), this.getReferencedFiles()];
    const isEmpty = !this.files.size && !this.table.rows.length;
    const totalBytes = this.files.values().reduce((total, { size }) => total + size, 0);
    const missing = this.table.getValues(FILE_COLUMNS).filter((cell) => this.isMissing(cell));
    const unused = [...this.files]
      .filter(([path, file]) => !usedFiles.has(path) && file !== archive)
      .map(([path]) => path);
    setChildren(
      this.prompt,
      h("span", createIcon(isEmpty ? "upload" : "check")),
      h(
        "strong",
        isEmpty
          ? "Drop recordings, a directory or a manifest here, or browse"
          : [
              archive && this.files.size === 1
                ? archive.name
                : formatCount(this.files.size, "file"),
              this.manifestName && ` and ${this.manifestName}`,
            ],
      ),
      h(
        "small",
        isEmpty
          ? "A manifest is a CSV or XLSX file with the columns video (or thermal and rgb), subject, event, start and end."
          : `${formatBytes(totalBytes)} · Drop more to add them`,
      ),
    );
    setChildren(
      this.notices,
      missing.length > 0 &&
        h(
          "p.notice",
          `Not among the files: ${formatNames(missing)}. Drop what is missing here, or those lines will fail.`,
        ),
      unused.length > 0 && h("p.notice", `In no line, and not uploaded: ${formatNames(unused)}.`),
    );
    this.dropZone.classList.toggle("filled", !isEmpty);
    this.clearButton.hidden = isEmpty;
    this.tableCard.hidden = !this.table.rows.length;
    this.form.hidden = !this.table.rows.length && !archive;
    for (const [kind, panel] of Object.entries(this.panels)) panel.hidden = kind !== this.kind;
  }

  async upload(onProgress, signal) {
    const [archive, files, body] = [
      this.getArchive(),
      this.getReferencedFiles(),
      getFormData(this.settings),
    ];
    if (!archive && !files.size && !this.table.getValues(FILE_COLUMNS).some(isUrl))
      throw new Error(
        "None of the recordings in the table has been added. Drop them on this page.",
      );
    const name = this.name.value.trim().replaceAll(/[/\\]/g, "-") || "study";
    if (this.table.rows.length) body.append("manifest", this.table.toFile(`${name}.csv`));
    if (archive) body.append("data", archive, `${name}.zip`);
    const job = await uploadStudy(body, files, onProgress, signal);
    studyFilesByJobId.set(job.id, files);
    this.isSubmitted = true;
    return job;
  }
}

function formatNames(names) {
  const remainingCount = names.length - MAX_LISTED_NAMES;
  return (
    names.slice(0, MAX_LISTED_NAMES).join(", ") +
    (remainingCount > 0 ? ` and ${remainingCount} more` : "")
  );
}
