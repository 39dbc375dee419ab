"""Routes that start an analysis."""

from fastapi import APIRouter, Response

from mien.core.errors import MienError
from mien.stress.schema import FEATURES_FILE
from mien.tasks import TASKS
from mien_service.api.openapi import describe_errors, describe_submission
from mien_service.api.uploads.builder import JobRequestBuilder
from mien_service.api.uploads.submission import SubmissionDependency
from mien_worker.jobs.schema import JobRequest

_EMOTION, _STRESS, _RESCORE = TASKS["emotion"], TASKS["stress"], TASKS["rescore"]
router = APIRouter(prefix="/v1", tags=["Analysis"])


@router.post("/emotion", **describe_submission(_EMOTION.options_type, files=_EMOTION.inputs))
async def submit_emotion(submission: SubmissionDependency) -> Response:
    """Label the expression in a video, and score every face in every frame."""
    return await submission.submit_task(_EMOTION)


@router.post("/stress", **describe_submission(_STRESS.options_type, files=_STRESS.inputs))
async def submit_stress(submission: SubmissionDependency) -> Response:
    """Compute a stress timeline from an RGB and a thermal recording of one person."""
    return await submission.submit_task(_STRESS)


@router.post(
    "/jobs/{id}/rescore",
    **describe_submission(_RESCORE.options_type, responses=describe_errors(409)),
)
async def rescore_job(id: str, submission: SubmissionDependency) -> Response:
    """Create a job from a finished stress job's features, with other spans or another model."""

    def create_request(builder: JobRequestBuilder) -> JobRequest:
        source = submission.caller.get_job(id)
        if source.request.get_task().kind != _RESCORE.kind:
            raise MienError(
                "not_rescorable",
                f"Only a stress job can be rescored; this job's kind is {source.job.kind!r}.",
            )
        source.job.require_success()
        media = submission.caller.service.media
        features_path = media.get_output_path(id, source.output_attempt or "", FEATURES_FILE)
        try:
            media.copy_file(features_path, builder.add_input("features"))
        except FileNotFoundError:
            raise MienError("not_rescorable", "The job's features are no longer stored.") from None
        return builder.build_request(_RESCORE, source_job=id, files=source.job.files)

    return await submission.submit_job(create_request)
