"""Plots of a report's confusion matrices."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from mien.emotion.dynamic.report import EmotionReport, EvaluationResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LABELS_WITH_COUNTS = 30


def draw_confusion(
    report: EmotionReport | Mapping[str, Any], target: Path | IO[bytes], format: str = "png"
) -> None:
    """Write one confusion matrix per evaluation in `report` to `target`, as `png` or `svg`."""
    from matplotlib.figure import Figure

    parsed_report = EmotionReport.model_validate(report)
    results = parsed_report.get_results_by_title()
    inches = min(3.2 + 0.32 * len(parsed_report.labels), 14)
    figure = Figure((inches * len(results), inches), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (title, result) in zip(panels, results.items(), strict=True):
        _draw_matrix(axes, title, result)
    figure.savefig(target, format=format, bbox_inches="tight")


def _draw_matrix(axes: Axes, title: str, result: EvaluationResult) -> None:
    fractions = [[count / max(sum(row), 1) for count in row] for row in result.confusion]
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    ticks = range(len(result.labels))
    tick_labels = [label if len(label) <= 20 else f"{label[:19]}…" for label in result.labels]
    axes.set_xticks(ticks, tick_labels, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(ticks, tick_labels, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    axes.set_title(f"{title}: mean recall {result.mean_recall:.3f}", loc="left", fontsize=11)
    if len(ticks) > _MAX_LABELS_WITH_COUNTS:
        return
    for y, row in enumerate(result.confusion):
        for x, count in enumerate(row):
            if count:
                colour = "white" if fractions[y][x] > 0.55 else "black"
                axes.text(x, y, str(count), ha="center", va="center", color=colour)
