"""`mien train` and `mien evaluate`. Evaluation always runs locally."""

from pathlib import Path
from typing import Annotated

import typer

from mien.core.errors import MienError
from mien.core.schema import Options
from mien.emotion.dynamic.report import EmotionReport
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.registry.model_file import Kind
from mien.registry.store import StoredModel
from mien.stress.schema import StressEvaluationOptions, StressReport, StressTrainingOptions
from mien_service.cli.backends import create_backend
from mien_service.cli.execution import open_context
from mien_service.cli.flags import ConfusionPlotFlag, JsonFlag, ServerFlag, add_option_flags
from mien_service.cli.outputs import prepare_plot
from mien_service.cli.reports import (
    print_emotion_report,
    print_stress_report,
    write_confusion_plot,
)
from mien_service.cli.terminal import print_error

train_app = typer.Typer(help="Train a model on your own recordings.", no_args_is_help=True)
evaluate_app = typer.Typer(help="Measure a method on labelled recordings.", no_args_is_help=True)

NameFlag = Annotated[
    str, typer.Option("--name", help="The model's name. A name in use gets a new version.")
]
EmotionData = Annotated[
    Path,
    typer.Argument(
        help="A manifest, a directory per label, a RAVDESS or CREMA-D download, or a zip of one."
    ),
]
StressData = Annotated[
    Path,
    typer.Argument(
        help="A CSV manifest (rgb, thermal, subject, start, end, label), or a directory or zip "
        "with one."
    ),
]


@train_app.command("emotion")
@add_option_flags(EmotionTrainingOptions)
def train_emotion_model(
    data: EmotionData,
    name: NameFlag,
    options: EmotionTrainingOptions,
    as_json: JsonFlag = False,
    plot: ConfusionPlotFlag = None,
    server: ServerFlag = None,
) -> None:
    """Train SVM-2K on labelled clips, and report its recall on held-out clips."""
    prepare_plot(plot, [data])
    model = _train_model(server, "emotion", data, name, options)
    report = EmotionReport.model_validate(model.report)
    print_emotion_report(report, as_json)
    write_confusion_plot(report, plot)


@train_app.command("stress")
@add_option_flags(StressTrainingOptions)
def train_stress_model(
    data: StressData,
    name: NameFlag,
    options: StressTrainingOptions,
    as_json: JsonFlag = False,
    server: ServerFlag = None,
) -> None:
    """Train the paper's two SVMs on labelled pairs, and report their accuracy on unseen people."""
    model = _train_model(server, "stress", data, name, options)
    print_stress_report(StressReport.model_validate(model.report), as_json)


@evaluate_app.command("emotion")
@add_option_flags(EmotionTrainingOptions)
def evaluate_emotion_model(
    data: EmotionData,
    options: EmotionTrainingOptions,
    model: Annotated[
        str | None, typer.Option(help="Score this model, or `default`, instead of training one.")
    ] = None,
    as_json: JsonFlag = False,
    plot: ConfusionPlotFlag = None,
) -> None:
    """Cross-validate SVM-2K on labelled clips, or score an existing model."""
    from mien.emotion.training.assessment import assess_model
    from mien.emotion.training.trainer import evaluate_emotion

    prepare_plot(plot, [data])
    if model and options.model_fields_set:
        flag = min(options.model_fields_set)
        raise MienError(
            "invalid_option", f"--{flag} is for training: a model has its own settings."
        )
    with open_context("evaluating") as context:
        if model:
            report = assess_model(data, model, context)
        else:
            report = evaluate_emotion(data, options, context)
    print_emotion_report(report, as_json)
    write_confusion_plot(report, plot)


@evaluate_app.command("stress")
@add_option_flags(StressEvaluationOptions)
def evaluate_stress_model(
    data: StressData, options: StressEvaluationOptions, as_json: JsonFlag = False
) -> None:
    """Print the paper's Table 1 for labelled pairs, or score an existing model."""
    from mien.stress.training.trainer import evaluate_stress

    with open_context("evaluating") as context:
        report = evaluate_stress(data, options, context)
    print_stress_report(report, as_json)


def _train_model(
    server: str | None, kind: Kind, data: Path, name: str, options: Options
) -> StoredModel:
    with open_context(f"training {name}") as context:
        model = create_backend(server).train_model(kind, data, name, options, context)
    print_error(f"stored {name}@{model.version}; use it with --model {name}")
    return model


def register_commands(app: typer.Typer) -> None:
    app.add_typer(train_app, name="train")
    app.add_typer(evaluate_app, name="evaluate")
