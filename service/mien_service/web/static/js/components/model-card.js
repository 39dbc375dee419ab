// A trained model's card: its training data and its held-out evaluation.

import { downloadFile, deleteResource, getJson } from "../api.js";
import { createButton, createSelect, h, createIcon, createNotices } from "../dom.js";
import { KIND_LABELS, formatCount, formatDate, formatNumber, formatPercent } from "../format.js";
import { confirmDeletion } from "./confirm-dialog.js";

/** Without `onDeleted`, the card offers no deletion. */
export function createModelCard(model, errors, onDeleted) {
  const { name, report, versions } = model;
  const route = `v1/models/${name}`;
  const downloadModel = ({ currentTarget }) =>
    errors.runAction(() => downloadFile(`${route}@${model.version}/download`), currentTarget);
  const createDeleteButton = (label, reference, description, versionCount) => {
    const deleteModel = async () => {
      const consequence = `This permanently deletes ${formatCount(versionCount, "version")}.`;
      if (await confirmDeletion(description, consequence))
        onDeleted(await deleteResource(`v1/models/${reference}`));
    };
    return createButton(".quiet", () => errors.runAction(deleteModel), createIcon("trash"), label);
  };
  const showVersion = ({ target }) =>
    errors.runAction(async () => {
      const replacement = createModelCard(
        await getJson(`${route}@${target.value}`),
        errors,
        onDeleted,
      );
      card.replaceWith(replacement);
      replacement.querySelector("select")?.focus();
    });
  const versionLabel = `version ${parseInt(model.version)}`;
  const versionEntries = versions
    .toReversed()
    .map((version, index) => [version, `Version ${parseInt(version)}${index ? "" : " (newest)"}`]);
  const hasVersions = versions.length > 1;
  const subtitleParts = [
    KIND_LABELS[model.kind],
    describeTrainingData(model),
    ...(report.paper ? ["the paper's settings"] : []),
    versionLabel,
    formatDate(model.created),
  ];
  const sharedBadge =
    model.shared && h("span.badge", { title: "Every user of this server can use it" }, "Shared");
  const card = h(
    "article.card.stack",
    { "aria-label": name },
    h("div", h("h2", name, sharedBadge), h("small", subtitleParts.join(" · "))),
    h(
      ".actions",
      hasVersions &&
        createSelect(
          { "aria-label": "Version", onchange: showVersion },
          versionEntries,
          model.version,
        ),
      createButton("", downloadModel, createIcon("download"), "Model file"),
      onDeleted && [
        hasVersions &&
          createDeleteButton(
            "Delete this version",
            `${name}@${model.version}`,
            `${versionLabel} of ${name}`,
            1,
          ),
        createDeleteButton(
          hasVersions ? "Delete all" : "Delete",
          name,
          `the model ${name}`,
          versions.length,
        ),
      ],
    ),
    h(
      ".trials",
      model.kind === "stress" ? createStressMatrices(report) : createEmotionMatrices(report),
    ),
    createNotices(report.warnings),
    report.skipped.length > 0 && createSkippedList(report.skipped),
  );
  return card;
}

function describeTrainingData({ kind, report }) {
  const data =
    kind === "stress"
      ? formatCount(report.recordings, "recording")
      : formatCount(sum(Object.values(report.clips)), "clip");
  return report.subjects ? `${data} of ${formatCount(report.subjects, "subject")}` : data;
}

function createEmotionMatrices(report) {
  const evaluations = {
    "Unseen people": report.unseen_people,
    [report.subjects ? "Seen people" : "People not kept apart"]: report.seen_people,
  };
  return Object.entries(evaluations).map(
    ([title, evaluation]) =>
      evaluation &&
      createConfusionMatrix(
        `${title}: ${formatPercent(evaluation.mean_recall, 1)} mean recall`,
        "Counts of clips that were held out of training.",
        report.labels,
        evaluation,
      ),
  );
}

function createStressMatrices(report) {
  const evaluations = {
    "Unseen people": report.unseen_people,
    "The paper's split": report.paper_split,
  };
  return Object.entries(evaluations).map(
    ([title, evaluation]) =>
      evaluation &&
      createConfusionMatrix(
        `${title}: ${formatPercent(evaluation.fused, 1)} frame accuracy`,
        evaluation.note,
        report.labels,
        evaluation,
      ),
  );
}

function createConfusionMatrix(title, note, labels, { confusion }) {
  const createHeaders = (scope) =>
    labels.map((label) => h("th", { scope, title: label }, h("span", label)));
  const rows = createHeaders("row").map((header, trueIndex) => {
    const total = sum(confusion[trueIndex]) || 1;
    const cells = confusion[trueIndex].map((sampleCount, predictedIndex) =>
      h(
        !sampleCount ? "td.none" : trueIndex === predictedIndex ? "td.hit" : "td",
        { "--fraction": sampleCount / total },
        formatNumber(sampleCount),
      ),
    );
    return h("tr", header, cells);
  });
  const header = h("thead", h("tr", h("td", "predicted →\nactual ↓"), createHeaders("col")));
  const table = h(
    labels.length > 3 ? "table.matrix.many" : "table.matrix",
    { "aria-label": `Confusion matrix. ${title}` },
    header,
    h("tbody", rows),
  );
  return h(
    "figure.stack.tight",
    h("h3", title),
    h(".scroll", { tabindex: 0 }, table),
    h("small", note),
  );
}

function createSkippedList(items) {
  const lines = items.map((item) => h("li", h("strong", item.video ?? item.rgb), " ", item.reason));
  return h(
    "details.more",
    h("summary", `${formatCount(items.length, "file")} left out`),
    h("ul.small", lines),
  );
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
