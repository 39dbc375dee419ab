"""Conversion of a received form to a job request."""

import hashlib
import json
from collections.abc import Sequence
from io import BytesIO
from typing import Any

from pydantic import Field, field_validator
from pydantic_core import from_json, to_json

from mien.core.errors import MienError
from mien.core.schema import Options
from mien.core.settings import DEFAULT_MODEL
from mien.io.urls import URL_INPUT_SUFFIX, get_url_filename
from mien.registry.store import StoredModel
from mien.tasks import InputFile, Task
from mien_service.api.dependencies import Caller
from mien_service.api.uploads.multipart import Form
from mien_service.server.webhooks import validate_webhook_url
from mien_worker.jobs.schema import JobRequest
from mien_worker.storage.downloads import validate_input_url

_MAX_METADATA_BYTES = 8192
_MAX_METADATA_DEPTH = 50
_MAX_PARSER_DEPTH = 200


class JobOptions(Options):
    """The form fields that every task accepts."""

    metadata: dict[str, Any] | None = None
    """An arbitrary JSON object of up to 8 kB, which is returned with the job."""
    webhook_url: str | None = Field(None, max_length=2000)
    """A URL that receives a signed POST when the job ends."""

    @field_validator("metadata", mode="before")
    @classmethod
    def _parse_metadata(cls, metadata: Any) -> Any:
        encoded = metadata.encode() if isinstance(metadata, str) else to_json(metadata)
        if len(encoded) > _MAX_METADATA_BYTES:
            raise ValueError(f"must be at most {_MAX_METADATA_BYTES:,} bytes, got {len(encoded):,}")
        # Jobs and pages nest the metadata further, so it must stay well below the parser's limit.
        padding = _MAX_PARSER_DEPTH - _MAX_METADATA_DEPTH
        try:
            from_json(b"[" * padding + encoded + b"]" * padding)
            return from_json(encoded, allow_inf_nan=False)
        except ValueError:
            raise ValueError(
                'must be a JSON object, such as {"participant": 7}, at most '
                f"{_MAX_METADATA_DEPTH} levels deep"
            ) from None


class JobRequestBuilder:
    """Validates the `form` of a completed upload, and collects the input files of job `job_id`."""

    def __init__(self, caller: Caller, job_id: str, form: Form) -> None:
        self._caller = caller
        self._job_id = job_id
        self._form = form
        self._input_names = list(form.filenames)
        self._job_options = self.pop_options(JobOptions)
        if url := self._job_options.webhook_url:
            validate_webhook_url(url, caller.service.settings.webhook_networks)

    def pop_options[T: Options](self, options_type: type[T]) -> T:
        """Remove the fields of `options_type` from the form, and parse them."""
        fields = self._form.fields
        names = [name for name in options_type.model_fields if name in fields]
        return options_type.parse({name: fields.pop(name) for name in names})

    def add_input(self, name: str) -> str:
        """Register an input that was not uploaded, and return its path in the media store."""
        self._input_names.append(name)
        return self._caller.service.media.get_input_path(self._job_id, name)

    def store_urls(self, files: Sequence[InputFile]) -> None:
        """Move the URL fields of `files` from the form to the job's inputs.

        A URL may contain credentials. As an input it stays out of Redis, and is deleted when the
        job ends. Raises `MienError`: `invalid_option`, `invalid_url` or `url_forbidden`.
        """
        form, service = self._form, self._caller.service
        for file in files:
            if not file.accepts_url or (url := form.fields.pop(file.url_field, None)) is None:
                continue
            if not isinstance(url, str) or file.name in form.filenames:
                raise MienError(
                    "invalid_option",
                    f"{file.url_field}: give either one URL or the file {file.name}.",
                )
            url = url.strip()
            validate_input_url(url, file.noun, self._caller.owner, service.settings)
            path = self.add_input(file.name + URL_INPUT_SUFFIX)
            service.media.save_stream(BytesIO(url.encode()), path)
            form.filenames[file.name] = get_url_filename(url)
            form.digests[file.url_field] = hashlib.sha256(url.encode()).hexdigest()

    def build_request(self, task: Task, **overrides: Any) -> JobRequest:
        """Parse the remaining fields as the options of `task`, and pin the model that they name.

        `overrides` are fields of `JobRequest`.

        Raises
        ------
        MienError
            `invalid_option`, `model_not_found` or `wrong_model_kind`.
        """
        options = task.options_type.parse(self._form.fields)
        model_fields = self._pin_model(getattr(options, "model", None), task)
        fields = {"files": self._form.filenames, **self._job_options.model_dump(), **model_fields}
        return JobRequest(
            task=task.name,
            owner=self._caller.owner,
            options=options.model_dump(mode="json", exclude_unset=True),
            inputs=self._input_names,
            **fields | overrides,
        )

    def compute_fingerprint(self, request: JobRequest) -> str:
        """Hash `request` and its uploads. The model's version is excluded, as it may change."""
        fields = request.model_dump(mode="json", exclude={"model_version", "inputs", "files"})
        encoded = json.dumps([fields, self._form.digests], sort_keys=True).encode()
        return hashlib.sha256(encoded).hexdigest()

    def _pin_model(self, name: str | None, task: Task) -> dict[str, str]:
        """Copy the model into the job's inputs, so that replacing or deleting it has no effect."""
        model = describe_task_model(self._caller, name, task)
        if model is None:
            return {}
        with self._caller.registry.open_model(f"{model.name}@{model.version}") as stream:
            self._caller.service.media.save_stream(stream, self.add_input("model"))
        return {"model": model.name, "model_version": model.version}


def describe_task_model(caller: Caller, name: str | None, task: Task) -> StoredModel | None:
    """Return the trained model that the option `model` names, or None for the default.

    Raises `MienError`: `model_not_found` or `wrong_model_kind`.
    """
    if name is None or (name == DEFAULT_MODEL and task.model_kind != "stress"):
        return None
    model = caller.registry.describe_model(name)
    if task.model_kind and model.kind != task.model_kind:
        raise MienError(
            "wrong_model_kind",
            f"model: {name!r} is for {model.kind}, not for {task.model_kind}.",
        )
    return model
