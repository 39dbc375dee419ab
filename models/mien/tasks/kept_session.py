"""The runner of a kept live session, which publishes rows that have already been computed."""

from collections.abc import Mapping
from compression import zstd
from pathlib import Path

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.schema import Options
from mien.emotion.schema import EmotionResult, EmotionRow


def publish_session(
    inputs: Mapping[str, Path], options: Options, context: Context
) -> EmotionResult:
    """Emit the input `rows` (Zstandard JSON lines), and return the input `result` (JSON).

    Raises `MienError` (`worker_crashed`) after the rows if the session left no result.
    """
    byte_count = inputs["rows"].stat().st_size
    with inputs["rows"].open("rb") as file, zstd.open(file) as lines:
        for line in lines:
            context.emit_row(EmotionRow.model_validate_json(line))
            context.report_progress(file.tell() / byte_count)
    if "result" not in inputs:
        raise MienError(
            "worker_crashed",
            "The live session's worker process died, so the job has the rows up to then but no "
            "result.",
        )
    return EmotionResult.model_validate_json(inputs["result"].read_bytes())
