"""Delivery of job-end notifications, signed according to the Standard Webhooks specification."""

import asyncio
import base64
import hmac
import json
import secrets
import time
from contextlib import suppress

import httpx
from fastapi.concurrency import run_in_threadpool

from mien.core.errors import MienError
from mien_worker.addresses import (
    CONNECT_ERRORS,
    Allowlist,
    build_pinned_requests,
    describe_forbidden_host,
    get_client_options,
    is_host_forbidden,
    parse_http_url,
)
from mien_worker.jobs.schema import StoredJob
from mien_worker.jobs.store import JobStore
from mien_worker.logs import log_event

_TIMEOUT_SECONDS = 10
_CONNECT_SECONDS = 8  # Shared between all addresses of a host.
_MAX_CONCURRENT_DELIVERIES = 32


def get_signing_secret(store: JobStore, owner: str) -> str:
    """Return the owner's secret, creating it on first use. A shared one would allow forgery."""
    candidate = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    return store.get_or_create_webhook_secret(owner, candidate)


def validate_webhook_url(webhook_url: str, allowlist: Allowlist) -> None:
    """Validate `webhook_url` without a DNS lookup. Host names are checked at each delivery.

    Raises
    ------
    MienError
        `invalid_option` if it is not an HTTP(S) URL; `webhook_forbidden` if webhooks are disabled
        or its host is an IP address outside `allowlist`.
    """
    if list(allowlist) == ["none"]:
        raise MienError("webhook_forbidden", "Webhooks are disabled on this service.")
    if (url := parse_http_url(webhook_url)) is None:
        raise MienError(
            "invalid_option",
            f"webhook_url: expected an http:// or https:// URL, got {webhook_url!r}",
        )
    if is_host_forbidden(url.host, allowlist):
        raise _make_forbidden_error(url.host)


async def start_due_deliveries(store: JobStore, active_tasks: set[asyncio.Task[None]]) -> None:
    """Start a task for each due delivery, so that a slow receiver does not delay the others.

    `active_tasks` holds the unfinished tasks between calls, which limits their number.
    """
    free_slots = _MAX_CONCURRENT_DELIVERIES - len(active_tasks)
    job_ids = await run_in_threadpool(store.claim_due_webhooks, free_slots, 2 * _TIMEOUT_SECONDS)
    for job_id in job_ids:
        task = asyncio.create_task(_attempt_delivery(store, job_id))
        active_tasks.add(task)
        task.add_done_callback(active_tasks.discard)


async def _attempt_delivery(store: JobStore, job_id: str) -> None:
    stored = await run_in_threadpool(store.get_job, job_id)
    if not stored or not stored.job.webhook:
        return
    secret = await run_in_threadpool(get_signing_secret, store, stored.request.owner)
    remaining_delays = store.settings.webhook_delays[stored.job.webhook.tries :]
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            status = await _post_event(stored, secret, store.settings.webhook_networks)
        error = "" if 200 <= status < 300 else f"The receiver returned HTTP {status}."
        if status == httpx.codes.GONE:
            remaining_delays = []
    except MienError as forbidden_error:
        error, remaining_delays = forbidden_error.message, []
    except OSError, ValueError, httpx.HTTPError, httpx.InvalidURL:
        error = f"The receiver was unreachable or did not respond within {_TIMEOUT_SECONDS} s."
    retry_delay = remaining_delays[0] if error and remaining_delays else None
    await run_in_threadpool(store.record_webhook_attempt, job_id, error, retry_delay)
    log_event("webhook failed" if error else "webhook delivered", job=job_id)


async def _post_event(stored: StoredJob, secret: str, allowlist: Allowlist) -> int:
    """Send the job's event, and return the HTTP status of the response."""
    job = stored.job.model_dump(mode="json", exclude={"webhook"})
    event = {"type": f"job.{job['status']}", "timestamp": job["finished_at"], "data": job}
    body = json.dumps(event).encode()
    headers = {
        "Content-Type": "application/json",
        **_build_signature_headers(f"msg_{job['id']}", body, secret),
    }
    url = httpx.URL(stored.request.webhook_url or "")
    requests = await asyncio.to_thread(build_pinned_requests, url, headers, allowlist)
    if not requests:
        raise _make_forbidden_error(url.host)
    timeout = httpx.Timeout(_TIMEOUT_SECONDS, connect=max(1, _CONNECT_SECONDS / len(requests)))
    async with httpx.AsyncClient(**get_client_options(timeout)) as client:
        for request in requests:
            with suppress(*CONNECT_ERRORS):
                async with client.stream("POST", content=body, **request) as response:
                    return response.status_code
    raise httpx.ConnectError("No address of the host accepted a connection.")


def _build_signature_headers(message_id: str, body: bytes, secret: str) -> dict[str, str]:
    timestamp = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


def _make_forbidden_error(host: str) -> MienError:
    return MienError("webhook_forbidden", f"webhook_url: {describe_forbidden_host(host)}.")
