"""The route of live sessions. docs/live.md specifies its messages."""

from typing import Any

from fastapi import APIRouter, WebSocket

from mien.core.errors import MienError
from mien_service.api.dependencies import Caller, Service
from mien_service.api.live.peer import Peer
from mien_service.api.live.session import LiveSession
from mien_service.api.uploads.builder import JobOptions
from mien_service.api.uploads.multipart import Form
from mien_service.live_protocol import SUBPROTOCOL, LiveOptions

router = APIRouter(prefix="/v1")


@router.websocket("/live")
async def run_live_session(websocket: WebSocket) -> None:
    service: Service = websocket.app.state.service
    caller = Caller(service, websocket.scope["owner"])
    # Options and limits are checked after the handshake: a browser cannot read why one failed.
    await websocket.accept(SUBPROTOCOL if SUBPROTOCOL in websocket.scope["subprotocols"] else None)
    peer = Peer(websocket, service.settings.live_idle_seconds)
    try:
        session = LiveSession(peer, caller, *_parse_query(websocket))
        with service.live_limiter.reserve_session(caller.owner):
            summary_json = await session.run()
    except Exception as error:
        await peer.send_fatal_error(error)
    else:
        await peer.send_text(summary_json)
    await peer.close()


@router.get("/live", include_in_schema=False)
async def reject_plain_request() -> None:
    raise MienError(
        "upgrade_required",
        "/v1/live is a WebSocket. Connect to ws://, through a proxy that passes upgrades.",
    )


def _parse_query(websocket: WebSocket) -> tuple[LiveOptions, dict[str, Any] | None]:
    """Return the options and the metadata. Blank and repeated values are as in a form."""
    form = Form()
    for name, value in websocket.query_params.multi_items():
        form.add_field(name, value)
    job_fields = {"metadata": form.fields.pop("metadata")} if "metadata" in form.fields else {}
    return LiveOptions.parse(form.fields), JobOptions.parse(job_fields).metadata
