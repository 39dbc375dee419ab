"""The client, with its methods for single analyses."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from mien.emotion.schema import EmotionResult
from mien.io.sources import Source, get_source_name, materialize_source, name_inputs_in_errors
from mien.io.thermal.colour_bar import find_colour_bar
from mien.stress.schema import StressResult
from mien.tasks import TASKS, TaskName
from mien_service.client.job import Job, Progress
from mien_service.client.jobs import build_job_route
from mien_service.client.models import ModelClient
from mien_service.client.studies import StudyClient
from mien_service.client.uploads import separate_urls

if TYPE_CHECKING:
    from mien_service.client.live import LiveSession


class Client(StudyClient, ModelClient):
    """A client of the Mien service at `url`.

    The methods that start a job take its options as keywords, and also `metadata`, `webhook_url`
    and `idempotency_key`. They block until the job ends, unless `wait` is false. A parameter named
    `job` takes a `Job` or its id. Every failure raises `MienError`.

    Parameters
    ----------
    url
        The service's base URL, such as `http://127.0.0.1:8000`.
    api_key
        By default the value of MIEN_API_KEY.
    retry_seconds
        How long to retry a request while the server is unreachable or overloaded.
    """

    def emotion(
        self,
        video: Source | None = None,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job[EmotionResult]:
        """Score the faces in a video or image. `options` are the fields of `EmotionOptions`.

        The server downloads a URL that is given as `video` or as `video_url`.
        """
        inputs = {} if video is None else {"video": video}
        return self.analyze("emotion", inputs, wait=wait, progress=progress, **options)

    def stress(
        self,
        rgb: Source | None = None,
        thermal: Source | None = None,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job[StressResult]:
        """Compute a stress timeline. `options` are the fields of `StressOptions`.

        `rgb` is optional. `thermal` may be a directory of frames, and `palette` the path of a
        colour-bar image. Either recording may be a URL, also as `rgb_url` or `thermal_url`.
        """
        inputs = {name: x for name, x in (("rgb", rgb), ("thermal", thermal)) if x is not None}
        return self.analyze("stress", inputs, wait=wait, progress=progress, **options)

    def analyze(
        self,
        task: TaskName,
        inputs: Mapping[str, Source],
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job[Any]:
        """Upload `inputs`, keyed by form field, to `/v1/TASK`: `emotion` or `stress`.

        An input is a path, a binary file object, bytes, an array, or a URL for the server.
        """
        inputs, urls = separate_urls(TASKS[task], inputs, options)
        nouns = {file.name: file.noun for file in TASKS[task].inputs}
        names = {noun: get_source_name(inputs.get(name)) for name, noun in nouns.items()}
        with name_inputs_in_errors(names), ExitStack() as stack:
            paths = {
                name: stack.enter_context(materialize_source(source, nouns.get(name, name)))
                for name, source in inputs.items()
            }
            if "colour_bar" in TASKS[task].optional_inputs and (
                colour_bar := paths.get("colour_bar") or find_colour_bar(options.get("palette"))
            ):
                paths["colour_bar"] = colour_bar
                options.pop("palette", None)
            route = f"/v1/{task}"
            return self._submit_job(route, TASKS[task], paths, options, wait, progress, **urls)

    def live(self, **options: Any) -> LiveSession:
        """Open a live session. `options` are the fields of `LiveOptions`, and `metadata`."""
        from mien_service.client.live import LiveSession

        return LiveSession(self._connection, options)

    def rescore(
        self,
        job: Job[Any] | str,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> Job[StressResult]:
        """Create a new job from a stress job's features, with other spans or another model."""
        route = build_job_route(job, "rescore")
        return self._submit_job(route, TASKS["rescore"], {}, options, wait, progress)
