"""Training and evaluation reports in the terminal."""

from pathlib import Path

import typer

from mien.emotion.dynamic.report import EmotionReport, EvaluationResult
from mien.emotion.training.figures import draw_confusion
from mien.stress.schema import AccuracyTable, StressReport
from mien_service.cli.messages import format_recording_error, replace_option_names
from mien_service.cli.outputs import get_plot_format
from mien_service.cli.terminal import print_error, print_table, sanitize_text


def print_emotion_report(report: EmotionReport, as_json: bool) -> None:
    if as_json:
        typer.echo(report.model_dump_json())
    else:
        _print_emotion_tables(report)
    for warning in report.warnings:
        print_error(f"warning: {replace_option_names(warning)}")


def write_confusion_plot(report: EmotionReport, target: Path | None) -> None:
    """Draw the confusion matrices, unless `target` is None."""
    if target:
        draw_confusion(report, target, get_plot_format(target))


def print_stress_report(report: StressReport, as_json: bool) -> None:
    for skipped in report.skipped:
        print_error(f"skipped {skipped.rgb}: {format_recording_error(skipped.reason)}")
    for warning in report.warnings:
        print_error(f"warning: {replace_option_names(warning)}")
    if as_json:
        typer.echo(report.model_dump_json(indent=1))
        return
    typer.echo(
        f"{report.recordings} recordings of {report.subjects or 'unnamed'} subjects; thermal unit "
        f"{report.thermal_unit}, normalisation {report.normalisation}"
    )
    for title, table in (("Unseen people", report.unseen_people), ("60/40", report.paper_split)):
        if table:
            _print_accuracy_table(f"{title} (optimistic)" if table.optimistic else title, table)


def _print_emotion_tables(report: EmotionReport) -> None:
    if report.skipped:
        records = ((clip.video, clip.reason) for clip in report.skipped)
        print_table(("video", "reason"), records, "Skipped")
    for title, result in report.get_results_by_title().items():
        _print_evaluation(title, result, report.model or "SVM-2K")
    for settings in (report.recipe, report.constants):
        if settings:
            pairs = (
                f"{name} {'+'.join(value) if isinstance(value, list) else value}"
                for name, value in settings.model_dump(mode="json", exclude_none=True).items()
            )
            typer.echo(sanitize_text(", ".join(pairs)))
    scope = "for unseen people" if report.person_independent else "not person-independent"
    typer.echo(
        f"Mean recall {report.mean_recall:.3f}, {scope}. "
        f"Clips: {sum(report.clips.values())} used, {len(report.skipped)} skipped."
    )


def _print_evaluation(title: str, result: EvaluationResult, method: str) -> None:
    confusion_records = [
        (label, *counts)
        for label, counts in zip(result.labels, result.confusion, strict=True)
        if label in result.recall
    ]
    print_table(("true \\ predicted", *result.labels), confusion_records, title)
    recall_records = [
        (name, *(f"{value:.3f}" for value in (metrics.mean_recall, *metrics.recall.values())))
        for name, metrics in {method: result, **result.compared}.items()
    ]
    print_table(("recall", "mean", *result.recall), recall_records)


def _print_accuracy_table(title: str, table: AccuracyTable) -> None:
    records = [
        [stream, *(f"{accuracy:.1%}" for accuracy in stages.model_dump().values()), fused]
        for stream, stages, fused in (
            ("RGB", table.rgb, ""),
            ("Thermal", table.thermal, f"{table.fused:.1%}"),
        )
        if stages
    ]
    typer.echo()
    print_table(("Stream", "SVM", "Median", "Moving average", "Fusion"), records, title)
    typer.echo(f"{table.note}\n{table.frames} frames; the majority label is {table.majority:.1%}.")
