"""Reading thermal recordings: file formats, palettes and conversion to temperatures."""

import weakref
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from mien.io.sources import Source, get_source_name, materialize_source, name_inputs_in_errors

if TYPE_CHECKING:
    from mien.io.thermal.recording import ThermalRecording


def read_thermal(path: Source, **options: Any) -> ThermalRecording:
    """Open a thermal recording for streaming.

    Parameters
    ----------
    path : str, path-like, bytes, binary file object or array
        A thermal file or a directory of frames, whose format is detected from the content, or an
        array of shape (frames, height, width). Anything but a path is copied to a temporary file,
        which is deleted with the recording.
    **options
        `thermal_fps`, `thermal_rotation`, `thermal_scale` and `palette`, as in `ThermalOptions`.
        `palette` may also be the path of a colour-bar image.

    Returns
    -------
    ThermalRecording
        An iterable of frames, each with `time` in seconds and `values` of shape (height, width).
        Its `unit` is `celsius` or `relative`.

    Raises
    ------
    MienError
        If an option is invalid, or the file is unreadable, not thermal or over a limit.
    """
    # Lazy, so that the API can import this package's schema without OpenCV.
    from mien.core.context import Context
    from mien.io.thermal.recording import NOUN, ThermalRecording
    from mien.io.thermal.schema import ThermalOptions

    parsed_options, name = ThermalOptions.parse(options), get_source_name(path)
    with ExitStack() as stack, name_inputs_in_errors({NOUN: name}):
        file = stack.enter_context(materialize_source(path, NOUN))
        recording = ThermalRecording(file, parsed_options, Context())
        recording.name = name
        weakref.finalize(recording, stack.pop_all().close)
    return recording
