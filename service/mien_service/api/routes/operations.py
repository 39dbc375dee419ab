"""Routes for health checks, metrics, the caller's identity and the webhook secret."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import generate_latest

from mien.core.errors import MienError
from mien.core.schema import Record
from mien_service.api.dependencies import CallerDependency
from mien_service.api.metrics import JobStoreCollector
from mien_service.api.openapi import describe_content, describe_errors
from mien_service.server.webhooks import get_signing_secret
from mien_worker.jobs.schema import OPERATOR

router = APIRouter(tags=["Operations"], responses=describe_errors(403))


class Health(Record):
    status: Literal["ok"]


class Readiness(Record):
    status: Literal["ready"]
    workers: int
    """The number of workers that are ready to run jobs."""


class Identity(Record):
    owner: str
    """`operator` for a key without an owner, and for a service without keys."""
    is_operator: bool
    """Whether this owner's models are shared with all others."""


class WebhookSecret(Record):
    secret: str
    """`whsec_...`, for any Standard Webhooks library."""


@router.get("/healthz")
async def health() -> Health:
    """Returns 200 while the API process is running."""
    return Health(status="ok")


@router.get("/readyz", responses=describe_errors(503))
def readiness(request: Request) -> Readiness:
    """Returns 200 when Redis is reachable and at least one worker is ready."""
    if worker_count := request.app.state.service.store.count_ready_workers():
        return Readiness(status="ready", workers=worker_count)
    raise MienError("no_worker", "No worker is ready yet.")


@router.get(
    "/metrics",
    response_class=Response,
    responses=describe_content("text/plain", "Prometheus text format.") | describe_errors(401, 503),
)
def metrics(caller: CallerDependency) -> Response:
    body = generate_latest(JobStoreCollector(caller.service.store))
    return Response(body, media_type="text/plain; version=0.0.4")


@router.get("/v1/identity", responses=describe_errors(401))
async def get_identity(caller: CallerDependency) -> Identity:
    """The owner of the API key in use."""
    return Identity(owner=caller.owner, is_operator=caller.owner == OPERATOR)


@router.get("/v1/webhook-secret", responses=describe_errors(401, 503))
def get_webhook_secret(caller: CallerDependency) -> WebhookSecret:
    """The secret that signs the webhooks of your jobs."""
    return WebhookSecret(secret=get_signing_secret(caller.service.store, caller.owner))
