"""The FastAPI application: routes, the web page and periodic background tasks."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from mien_service.api.dependencies import Service
from mien_service.api.middleware.auth import AuthMiddleware
from mien_service.api.openapi import build_openapi_document, describe_errors
from mien_service.api.problems import build_problem_response
from mien_service.api.routes import (
    analysis,
    exports,
    jobs,
    live,
    models,
    operations,
    studies,
    study_results,
    tracks,
)
from mien_service.server.keys import ApiKeys
from mien_service.server.webhooks import start_due_deliveries
from mien_worker.logs import log_exception
from mien_worker.runtime.broker import wake_workers
from mien_worker.settings import Settings
from mien_worker.storage.retention import run_cleanup

_STATIC_DIRECTORY = Path(__file__).parents[1] / "web" / "static"
_BACKGROUND_INTERVAL_SECONDS = 0.5
_DESCRIPTION = """Expression scores from video, and stress timelines from RGB and thermal pairs.

A POST creates a job. Poll it, subscribe to its events, register a webhook, or send
`Prefer: wait=30` to get the result in the same request. The outputs describe appearance, and are
not a diagnosis."""


def create_app(settings: Settings, keys: ApiKeys) -> FastAPI:
    """Create the complete application. An empty `keys` restricts it to local requests."""
    app = create_base_app()
    app.state.service = Service(settings)
    app.add_middleware(AuthMiddleware, keys=keys, allowed_origins=settings.cors_origins)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    return app


def create_base_app() -> FastAPI:
    """Create the application without stores or middleware, which suffices for its OpenAPI spec."""
    app = FastAPI(
        title="Mien",
        version=version("mien"),
        description=_DESCRIPTION,
        docs=None,
        lifespan=_run_background_tasks,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys([HTTPException, RequestValidationError], _handle_error),
    )
    for module in (analysis, jobs, tracks, exports, studies, study_results, models):
        app.include_router(module.router, responses=describe_errors(401, 403, 503))
    app.include_router(live.router)
    app.include_router(operations.router)
    app.add_api_route("/", _get_index_page, methods=["GET", "HEAD"], include_in_schema=False)
    app.add_api_route("/docs", _get_docs_page, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY, check_dir=False))
    app.openapi = cache(partial(build_openapi_document, app))  # type: ignore[method-assign]
    return app


async def _handle_error(_: Request, error: Exception) -> Response:
    return build_problem_response(error)


async def _get_index_page() -> Response:
    return FileResponse(_STATIC_DIRECTORY / "index.html")


async def _get_docs_page() -> Response:
    return get_swagger_ui_html(
        openapi_url="openapi.json", title="Mien API", swagger_favicon_url="data:,"
    )


@asynccontextmanager
async def _run_background_tasks(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    if service.settings.live_max_sessions:
        service.live_workers.start()
    # Celery initialises on its first message; send one now to keep that out of request latency.
    await run_in_threadpool(wake_workers, service.celery)
    callbacks: dict[str, Callable[[], Awaitable[object]]] = {
        "change subscription": service.watcher.dispatch_changes,
        "job refresh": service.watcher.refresh_jobs,
        "job polling": service.watcher.poll_jobs,
        "event dispatch": service.watcher.notify_streams,
        "cleanup": partial(run_in_threadpool, run_cleanup, service.store, service.media),
        "webhook dispatch": partial(start_due_deliveries, service.store, set()),
    }
    tasks = [asyncio.create_task(_run_periodically(*entry)) for entry in callbacks.items()]
    yield
    service.live_workers.stop()
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks, timeout=1)


async def _run_periodically(name: str, callback: Callable[[], Awaitable[object]]) -> None:
    """Call `callback` until cancelled. Only the first of consecutive failures is logged."""
    is_failing = False
    while True:
        try:
            await callback()
            is_failing = False
        except Exception:
            if not is_failing:
                log_exception(f"{name} failed")
            is_failing = True
        await asyncio.sleep(_BACKGROUND_INTERVAL_SECONDS)
