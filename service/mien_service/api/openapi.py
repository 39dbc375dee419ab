"""The OpenAPI document. Forms bypass FastAPI's parser, so their schemas are built here."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from mien.core.schema import Options
from mien.tasks import InputFile
from mien_service.api.examples import EXAMPLES
from mien_service.api.middleware.auth import PROTECTED_PATH_PATTERN
from mien_service.api.problems import PROBLEM_MEDIA_TYPE
from mien_service.api.responses import JobWithResult
from mien_service.api.uploads.builder import JobOptions
from mien_service.api.uploads.multipart import REPEATED_FILE_FIELD

type Responses = dict[int | str, dict[str, Any]]

_LOCATION_HEADER = {"Location": {"description": "The job's URL.", "schema": {"type": "string"}}}
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}
_ERROR_DESCRIPTIONS = {
    400: "The body is malformed or truncated.",
    401: "The API key is missing or invalid.",
    403: "The operation, the host or the origin is not allowed.",
    404: "There is no such job, model or export.",
    408: "The upload timed out.",
    409: "The job's state does not allow this operation.",
    413: "The body exceeds the size limit.",
    415: "The body is not a form.",
    422: "An option or a file field is invalid.",
    429: "The queue is full. Retry after `Retry-After` seconds.",
    503: "Redis, the media store or the workers are unavailable. Retry after `Retry-After` "
    "seconds.",
    507: "The disk is full.",
}


def describe_errors(*statuses: int) -> Responses:
    """Return a route's `responses` entries for the given HTTP error statuses."""
    return {status: {"$ref": f"#/components/responses/{status}"} for status in statuses}


def describe_content(media_type: str, description: str) -> Responses:
    """Return a route's `responses` entry for a 200 response that has no schema."""
    return {200: {"description": description, "content": {media_type: {}}}}


def describe_submission(
    *options_types: type[Options],
    files: Sequence[InputFile] = (),
    responses: Mapping[int | str, Any] = {},
) -> dict[str, Any]:
    """Return the decorator arguments of a route that creates a job from a form.

    Parameters
    ----------
    options_types
        The classes whose fields are the form's text fields, in addition to `JobOptions`. Where
        two define the same field, the later definition is used.
    files
        The form's file fields. Without any, a URL-encoded or JSON body is accepted too.
    responses
        Responses in addition to those that every submission has.
    """
    form_schema = _build_form_schema([*options_types, JobOptions], files)
    media_types = ["multipart/form-data"]
    if not files:
        media_types += ["application/x-www-form-urlencoded", "application/json"]
    return {
        "status_code": 202,
        "response_model": JobWithResult,
        "responses": {
            202: {"description": "The job is persisted and queued.", "headers": _LOCATION_HEADER},
            200: {
                "description": "The job ended within the timeout set by `Prefer: wait`.",
                "model": JobWithResult,
                "headers": _LOCATION_HEADER,
            },
            **describe_errors(400, 404, 408, 413, 415, 422, 429, 507),
            **responses,
        },
        "openapi_extra": {
            "requestBody": {
                "required": "required" in form_schema or any(file.required for file in files),
                "content": {media_type: {"schema": form_schema} for media_type in media_types},
            }
        },
    }


def describe_form(files: Sequence[InputFile]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route whose body is a form with only `files`."""
    content = {"multipart/form-data": {"schema": _build_form_schema([], files)}}
    return {"requestBody": {"required": True, "content": content}}


def build_openapi_document(app: FastAPI) -> dict[str, Any]:
    """Return FastAPI's document for `app`, extended with security, examples and errors."""
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    components = document["components"]
    components["securitySchemes"] = _SECURITY_SCHEMES
    for name, example in EXAMPLES.items():
        components["schemas"][name]["examples"] = [example]
    problem_content = {PROBLEM_MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    components["responses"] = {
        str(status): {"description": description, "content": problem_content}
        for status, description in _ERROR_DESCRIPTIONS.items()
    }
    # The empty requirement describes a service on loopback, which needs no key.
    document["security"] = [*({name: []} for name in _SECURITY_SCHEMES), {}]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if not PROTECTED_PATH_PATTERN.match(path):
                operation["security"] = []
            for response in operation["responses"].values():
                if "$ref" in response:
                    # FastAPI's default description would override the referenced one.
                    del response["description"]
                # FastAPI adds OpenAPI 3.2's `itemSchema`, which is invalid in this 3.1 document.
                response.get("content", {}).get("text/event-stream", {}).pop("itemSchema", None)
    return document


def _build_form_schema(
    options_types: Sequence[type[Options]], files: Sequence[InputFile]
) -> dict[str, Any]:
    properties: dict[str, Any] = {
        file.name: {"type": "string", "format": "binary", "description": file.description}
        for file in files
    }
    if repeated := properties.get(REPEATED_FILE_FIELD):
        description = repeated.pop("description")
        properties[REPEATED_FILE_FIELD] = {
            "type": "array",
            "items": repeated,
            "description": description,
        }
    for file in files:
        if file.accepts_url:
            description = f"In place of `{file.name}`: an `https://` or `s3://` URL to download."
            properties[file.url_field] = _convert_to_form_field(
                {"type": "string", "description": description}
            )
    required = [file.name for file in files if file.required and not file.accepts_url]
    for options_type in options_types:
        options_schema = options_type.model_json_schema()
        required += options_schema.get("required", [])
        for name, field in options_schema["properties"].items():
            properties[name] = _convert_to_form_field(field)
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": required} if required else schema


def _convert_to_form_field(field: dict[str, Any]) -> dict[str, Any]:
    """Remove null from a field's JSON schema, since a form omits the field instead."""
    variants = [variant for variant in field.pop("anyOf", []) if variant.get("type") != "null"]
    if variants:
        field |= variants[0] if len(variants) == 1 else {"anyOf": variants}
    if field.get("type") == "string" and "enum" not in field and "pattern" not in field:
        field["examples"] = [""]  # Swagger UI would otherwise submit the value "string".
    return {key: value for key, value in field.items() if value is not None and key != "title"}
