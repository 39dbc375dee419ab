"""Every task that Mien can run. A new task is a runner and an entry in this module.

Runners import their pipelines on first use, so that reading the table loads no numerical library.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.schema import Options
from mien.emotion.schema import EmotionOptions, EmotionResult, EmotionRow
from mien.emotion.segments.schema import SegmentOptions, SegmentResult
from mien.emotion.training.schema import EmotionTrainingOptions
from mien.exports import EmotionExporter, Exporter, StressExporter
from mien.registry import model_file
from mien.registry.store import StoredModel
from mien.stress.schema import (
    RescoreOptions,
    StressOptions,
    StressResult,
    StressRow,
    StressTrainingOptions,
)
from mien.studies.schema import StudyOptions, StudyResult
from mien.tasks.children import Splitter
from mien.tasks.cost import CostEstimator, FixedCost, VideoCost, estimate_stress_seconds
from mien.tasks.kept_session import publish_session
from mien.tasks.models import check_model
from mien.tasks.segments import SEGMENT_SPLITTER, run_child
from mien.tasks.study import STUDY_SPLITTER, redefine_study

TaskName = Literal[
    "emotion",
    "emotion_segment",
    "stress",
    "rescore",
    "train_emotion",
    "train_stress",
    "import",
    "live",
    "study",
]
"""Stored in each job's request."""
Kind = Literal["emotion", "stress", "training", "import", "study"]
"""The job kind that clients see. Tasks of one kind share row type, result type and exporter."""
Result = EmotionResult | StressResult | StoredModel | StudyResult
Row = EmotionRow | StressRow
Rows = list[EmotionRow] | list[StressRow]

type InputPaths = Mapping[str, Path]


@dataclass(frozen=True)
class InputFile:
    """One input file of a task."""

    name: str
    """The form field, and the key in the runner's `inputs`."""
    noun: str
    """How an error message refers to the file."""
    description: str
    """The form field's description in the OpenAPI document."""
    required: bool = True
    accepts_frame_directory: bool = False
    """Whether the input may be a directory of images, which a client uploads as a zip."""
    accepts_url: bool = False
    """Whether the form field `url_field` may replace the upload."""

    @property
    def url_field(self) -> str:
        return f"{self.name}_url"


@dataclass(frozen=True, kw_only=True)
class Task:
    """Everything that differs between one type of job and another."""

    name: TaskName
    kind: Kind
    options_type: type[Options]
    inputs: tuple[InputFile, ...]
    """The first one that is present gives its file name to the exports."""
    estimate_seconds: CostEstimator
    run: Callable[[InputPaths, Any, Context], BaseModel | Path]
    """Takes the inputs by name, an `options_type` instance and the context. Returns the result,
    or the path of a validated model file, which the caller adds to the registry."""
    result_type: type[BaseModel] = StoredModel
    row_type: type[Row] | None = None
    exporter: Exporter | None = None
    model_kind: model_file.Kind | None = None
    """The kind of model that the task's `model` option names, or that the task trains. None for
    a task that takes either kind, or no model."""
    splitter: Splitter | None = None
    """How the service divides a job into child jobs."""
    is_internal: bool = False
    """True if only a parent job reads the result, so that its type need not be the kind's."""

    @property
    def optional_inputs(self) -> list[str]:
        return [file.name for file in self.inputs if not file.required]


def _run_emotion(inputs: InputPaths, options: EmotionOptions, context: Context) -> EmotionResult:
    from mien.emotion.pipeline import run_emotion

    return run_emotion(inputs["video"], options, context)


def _run_stress(inputs: InputPaths, options: StressOptions, context: Context) -> StressResult:
    from mien.stress.pipeline import run_stress

    return run_stress(
        inputs.get("rgb"), inputs["thermal"], options, context, inputs.get("colour_bar")
    )


def _run_rescore(inputs: InputPaths, options: RescoreOptions, context: Context) -> StressResult:
    from mien.stress.pipeline import rescore_stress

    return rescore_stress(inputs["features"], options, context)


def _train_emotion(inputs: InputPaths, options: EmotionTrainingOptions, context: Context) -> Path:
    from mien.emotion.training.trainer import train_emotion

    train_emotion(inputs["data"], options, context)
    return _check_trained_model(context)


def _train_stress(inputs: InputPaths, options: StressTrainingOptions, context: Context) -> Path:
    from mien.stress.training.trainer import train_stress

    train_stress(inputs["data"], options, context)
    return _check_trained_model(context)


def _import_model(inputs: InputPaths, options: Options, context: Context) -> Path:
    check_model(inputs["file"])
    return inputs["file"]


def _check_trained_model(context: Context) -> Path:
    assert context.output_directory
    path = context.output_directory / model_file.MODEL_FILE
    check_model(path)
    return path


_TRAINING_DATA = InputFile(
    "data", "data", "A zip of recordings, with a manifest or a directory for each label."
)

TASKS: Mapping[TaskName, Task] = {
    task.name: task
    for task in (
        Task(
            name="emotion",
            kind="emotion",
            options_type=EmotionOptions,
            inputs=(
                InputFile(
                    "video",
                    "video",
                    "A video, a still image, or a zip of numbered frames.",
                    accepts_frame_directory=True,
                    accepts_url=True,
                ),
            ),
            estimate_seconds=VideoCost("video"),
            run=_run_emotion,
            result_type=EmotionResult,
            row_type=EmotionRow,
            exporter=EmotionExporter(),
            model_kind="emotion",
            splitter=SEGMENT_SPLITTER,
        ),
        Task(
            name="emotion_segment",
            kind="emotion",
            options_type=SegmentOptions,
            inputs=(InputFile("video", "video", "The recording of the parent job."),),
            estimate_seconds=FixedCost(10),
            run=run_child,
            result_type=SegmentResult,
            row_type=EmotionRow,
            is_internal=True,
        ),
        Task(
            name="stress",
            kind="stress",
            options_type=StressOptions,
            inputs=(
                InputFile(
                    "rgb",
                    "RGB video",
                    "The RGB video, if there is one.",
                    required=False,
                    accepts_frame_directory=True,
                    accepts_url=True,
                ),
                InputFile(
                    "thermal",
                    "thermal recording",
                    "The thermal recording.",
                    accepts_frame_directory=True,
                    accepts_url=True,
                ),
                InputFile(
                    "colour_bar",
                    "colour bar",
                    "An image of the palette of a false-colour recording.",
                    required=False,
                ),
            ),
            estimate_seconds=estimate_stress_seconds,
            run=_run_stress,
            result_type=StressResult,
            row_type=StressRow,
            exporter=StressExporter(),
            model_kind="stress",
        ),
        Task(
            name="rescore",
            kind="stress",
            options_type=RescoreOptions,
            inputs=(InputFile("features", "feature file", "A stress job's stored features."),),
            estimate_seconds=FixedCost(0.5),
            run=_run_rescore,
            result_type=StressResult,
            row_type=StressRow,
            exporter=StressExporter(),
            model_kind="stress",
        ),
        Task(
            name="train_emotion",
            kind="training",
            options_type=EmotionTrainingOptions,
            inputs=(_TRAINING_DATA,),
            estimate_seconds=FixedCost(3600),
            run=_train_emotion,
            model_kind="emotion",
        ),
        Task(
            name="train_stress",
            kind="training",
            options_type=StressTrainingOptions,
            inputs=(_TRAINING_DATA,),
            estimate_seconds=FixedCost(3600),
            run=_train_stress,
            model_kind="stress",
        ),
        Task(
            name="import",
            kind="import",
            options_type=Options,
            inputs=(InputFile("file", "model file", "A model file, as downloaded."),),
            estimate_seconds=FixedCost(0.5),
            run=_import_model,
        ),
        Task(
            name="study",
            kind="study",
            options_type=StudyOptions,
            inputs=(
                InputFile("manifest", "manifest", "A CSV or XLSX manifest.", required=False),
                InputFile(
                    "data", "data", "A zip of recordings, and perhaps a manifest.", required=False
                ),
                InputFile(
                    "files",
                    "recording",
                    "A recording, named as in the manifest. Repeat it for each file.",
                    required=False,
                ),
            ),
            estimate_seconds=FixedCost(1),
            run=redefine_study,
            result_type=StudyResult,
            splitter=STUDY_SPLITTER,
        ),
        Task(
            name="live",
            kind="emotion",
            options_type=EmotionOptions,
            inputs=(
                InputFile("rows", "rows", "A kept live session's rows."),
                InputFile("result", "result", "Its result, if it has one.", required=False),
            ),
            estimate_seconds=FixedCost(0.5),
            run=publish_session,
            result_type=EmotionResult,
            row_type=EmotionRow,
            exporter=EmotionExporter(),
            model_kind="emotion",
        ),
    )
}

TRAINING_TASKS: Mapping[model_file.Kind, Task] = {
    task.model_kind: task for task in TASKS.values() if task.kind == "training" and task.model_kind
}
"""The task that trains each kind of model."""


def get_task_for_kind(kind: Kind) -> Task:
    """Return the first task of `kind`, for callers that know a job's kind but not its task.

    Raises `MienError` (`newer_format`) if this release has no such kind.
    """
    for task in TASKS.values():
        if task.kind == kind:
            return task
    raise MienError("newer_format", f"Jobs of kind {kind!r} need a newer release of Mien.")
