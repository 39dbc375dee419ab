"""Routes that train, import, describe and delete models."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from mien.core.errors import MienError
from mien.core.schema import Options, Record
from mien.registry.model_file import MAX_MODEL_BYTES, Kind
from mien.registry.store import NAME_PATTERN, StoredModel, check_name
from mien.tasks import TASKS, TRAINING_TASKS
from mien_service.api.dependencies import CallerDependency
from mien_service.api.downloads import stream_file
from mien_service.api.openapi import describe_content, describe_errors, describe_submission
from mien_service.api.rendering import render_confusion_matrices, run_in_subprocess
from mien_service.api.uploads.builder import JobRequestBuilder
from mien_service.api.uploads.submission import SubmissionDependency
from mien_worker.jobs.schema import JobRequest

_IMPORT = TASKS["import"]
# All training tasks take the same files, because `kind` may follow them in the form.
_TRAINING_FILES = TRAINING_TASKS["emotion"].inputs
ModelReference = Annotated[
    str, Path(description="`NAME` for the newest version, or `NAME@VERSION`.")
]
router = APIRouter(prefix="/v1/models", tags=["Models"], responses=describe_errors(404, 422))


class NewModel(Options):
    name: str = Field(json_schema_extra={"pattern": NAME_PATTERN})
    """The model's name. If it already exists, a new version is added."""
    kind: Kind = "emotion"
    """The kind of model to train. Each kind accepts only its own options."""


class ModelList(Record):
    models: list[StoredModel]


@router.post(
    "",
    **describe_submission(
        NewModel,
        # The default kind comes last, so that it describes the options that the kinds share.
        *(task.options_type for task in reversed([*TRAINING_TASKS.values()])),
        files=_TRAINING_FILES,
        responses=describe_errors(409),
    ),
)
async def train_model(submission: SubmissionDependency) -> Response:
    """Train a model as a job. Its result is the model, with its report."""

    def create_request(builder: JobRequestBuilder) -> JobRequest:
        new_model = builder.pop_options(NewModel)
        name = check_name(new_model.name)
        submission.caller.registry.check_kind(name, new_model.kind)
        return builder.build_request(TRAINING_TASKS[new_model.kind], model=name)

    return await submission.submit_job(create_request, _TRAINING_FILES)


@router.get("")
def list_models(caller: CallerDependency) -> ModelList:
    """Your own models, and the shared models that the operator installed."""
    return ModelList(models=caller.registry.list_models())


@router.get("/{name}")
def get_model(name: ModelReference, caller: CallerDependency) -> StoredModel:
    return caller.registry.describe_model(name)


@router.delete("/{name}", status_code=204)
def delete_model(name: ModelReference, caller: CallerDependency) -> None:
    """Jobs that were already accepted keep their pinned version."""
    caller.registry.delete_model(name)


@router.get(
    "/{name}/confusion.png",
    response_class=Response,
    responses=describe_content("image/png", "An emotion model's confusion matrices."),
)
async def get_confusion(name: ModelReference, caller: CallerDependency) -> Response:
    model = await run_in_threadpool(caller.registry.describe_model, name)
    if model.kind != "emotion":
        raise MienError(
            "no_such_export", f"A {model.kind} model's confusion matrix is only in its report."
        )
    image = await run_in_subprocess(render_confusion_matrices, model.report)
    return Response(image, media_type="image/png")


@router.get(
    "/{name}/download",
    response_class=Response,
    responses=describe_content("application/octet-stream", "The model file."),
)
def download_model(name: ModelReference, caller: CallerDependency) -> Response:
    filename = f"{name.partition('@')[0]}.mien"
    return stream_file(caller.registry.open_model(name), "application/octet-stream", filename)


@router.post("/{name}/import", **describe_submission(_IMPORT.options_type, files=_IMPORT.inputs))
async def import_model(name: str, submission: SubmissionDependency) -> Response:
    """Store a model file under this name. This is a job, because a worker validates the file."""
    check_name(name)
    return await submission.submit_job(
        lambda builder: builder.build_request(_IMPORT, model=name), _IMPORT.inputs, MAX_MODEL_BYTES
    )
