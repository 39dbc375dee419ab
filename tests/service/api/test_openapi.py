"""The committed OpenAPI document is current, and the service conforms to it."""

import json
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from harness.data import ROOT
from harness.service import run_server
from mien.emotion.schema import EmotionResult, EmotionRow
from mien.stress.schema import StressRow
from mien.tasks.jobs import Job, Problem
from mien_service.api.app import create_base_app
from mien_service.api.examples import EXAMPLES
from mien_service.api.routes.jobs import FramePage, JobWithResult
from mien_worker.settings import Settings

SPEC_PATH = ROOT / "openapi" / "openapi.json"
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
]


def test_committed_spec_is_current():
    hint = "Run: python -m mien_service.api > openapi/openapi.json"
    assert json.loads(SPEC_PATH.read_text()) == create_base_app().openapi(), hint


def test_docs_name_every_setting():
    docs = (ROOT / "docs" / "operations.md").read_text()
    variables = {f"MIEN_{name.upper()}" for name in Settings.model_fields}
    assert variables - set(re.findall(r"`(MIEN_\w+)`", docs)) == set()


def test_docs_name_exactly_the_routes_of_the_spec():
    docs = (ROOT / "docs" / "api.md").read_text()
    documented_routes = set(re.findall(r"`(GET|POST|PUT|PATCH|DELETE) (/[^`\s]*)`", docs))
    paths = json.loads(SPEC_PATH.read_text())["paths"]
    assert documented_routes == {(method.upper(), path) for path in paths for method in paths[path]}


def test_examples_validate_against_their_schemas():
    schemas = [EmotionResult, EmotionRow, FramePage, Job, JobWithResult, Problem, StressRow]
    assert {schema.__name__ for schema in schemas} == set(EXAMPLES)
    for schema in schemas:
        assert set(schema.model_validate(EXAMPLES[schema.__name__]).model_fields_set) == set(
            EXAMPLES[schema.__name__]
        )


@pytest.fixture(scope="module")
def fuzzed_server(tmp_path_factory, clip):
    # With webhooks off, no generated address is ever resolved or contacted.
    with run_server(tmp_path_factory.mktemp("fuzzed"), webhook_networks="none") as server:
        server.job_ids = [
            server.run("/v1/emotion", {"video": video}, annotate="true", end=0.2)["id"]
            for video in (clip, ("a", b"no video"))
        ]
        yield server


def list_operations():
    schema = schemathesis.openapi.from_path(SPEC_PATH)
    operations = [result.ok() for result in schema.get_all_operations()]
    return sorted(operations, key=lambda operation: operation.method == "delete")


@pytest.mark.parametrize("operation", list_operations(), ids=lambda operation: operation.label)
def test_responses_to_generated_requests_conform_to_the_spec(fuzzed_server, operation):
    requests = st.one_of(
        operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
    )

    @settings(max_examples=15 if operation.body else 5, suppress_health_check=list(HealthCheck))
    @given(requests)
    def check_case(case):
        case.call_and_validate(base_url=fuzzed_server.url, checks=CHECKS)

    check_case()
    for job_id in fuzzed_server.job_ids if "{id}" in operation.path else ():
        existing_job_case = operation.Case(path_parameters={"id": job_id, "path": "summary.csv"})
        existing_job_case.call_and_validate(base_url=fuzzed_server.url, checks=CHECKS)
