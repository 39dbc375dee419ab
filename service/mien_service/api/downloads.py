"""Streaming responses for file downloads."""

from collections.abc import Iterable, Iterator
from os import SEEK_END
from typing import IO
from urllib.parse import quote

from fastapi.responses import StreamingResponse

_BLOCK_BYTES = 2**18


def build_disposition_header(filename: str, disposition: str = "attachment") -> dict[str, str]:
    """Return a Content-Disposition header, percent-encoding `filename` where it is not safe."""
    encoded = quote(filename, safe="")
    parameter = f'filename="{filename}"' if encoded == filename else f"filename*=utf-8''{encoded}"
    return {"Content-Disposition": f"{disposition}; {parameter}"}


def stream_file(file: IO[bytes], media_type: str, filename: str) -> StreamingResponse:
    """Send a seekable binary `file` as an attachment, and close it afterwards."""

    def read_blocks() -> Iterator[bytes]:
        with file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    headers = {**build_disposition_header(filename), "Content-Length": str(file.seek(0, SEEK_END))}
    file.seek(0)
    return StreamingResponse(read_blocks(), headers=headers, media_type=media_type)


def stream_chunks(chunks: Iterable[bytes], media_type: str, filename: str) -> StreamingResponse:
    """Send the concatenation of small `chunks`, such as rows, as an attachment."""

    def join_blocks() -> Iterator[bytes]:
        # Starlette dispatches each iteration to a thread; blocks amortise that cost.
        block = bytearray()
        for chunk in chunks:
            block += chunk
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        yield bytes(block)

    headers = build_disposition_header(filename)
    return StreamingResponse(join_blocks(), headers=headers, media_type=media_type)
