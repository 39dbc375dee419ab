"""Figure layout and downsampling for timeline plots. Matplotlib is imported on first use."""

import math
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from numpy.typing import NDArray

PANEL_HEIGHT = 2.3
_MAX_POINTS = 1200


def create_figure() -> Figure:
    from matplotlib.figure import Figure

    return Figure(dpi=120, layout="constrained")


def add_panels(figure: Figure, heights: int | Sequence[float]) -> list[Axes]:
    """Resize `figure` and add a column of panels that share the time axis.

    `heights` is each panel's height in inches, or a number of panels of `PANEL_HEIGHT`.
    """
    inches = [PANEL_HEIGHT] * heights if isinstance(heights, int) else heights
    figure.set_size_inches(11, 1 + sum(inches))
    panels = figure.subplots(len(inches), sharex=True, squeeze=False, height_ratios=inches)
    return list(panels[:, 0])


def save_figure(figure: Figure, target: Path | IO[bytes], file_format: str) -> None:
    """Apply the common style, title each panel with its label, and write `figure` to `target`."""
    figure.axes[-1].set_xlabel("seconds")
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.margins(x=0)
        panel.set_title(str(panel.get_label()), loc="left", fontsize=11, parse_math=False)
    figure.savefig(target, format=file_format)


class TimeSeries:
    """`column_count` float32 values per time step, with NaN for a missing value."""

    def __init__(self, column_count: int) -> None:
        self._stride = column_count + 1
        self._values = array("f")

    def append(self, time: float, values: Iterable[float | None]) -> None:
        self._values.extend([time, *(math.nan if value is None else value for value in values)])

    def downsample(self) -> NDArray[Any]:
        """Average consecutive steps, ignoring NaN, down to about one point per pixel.

        Returns an array of shape (1 + column_count, point_count) whose first row is the time.
        """
        import numpy as np

        table = np.reshape(self._values, (-1, self._stride))
        starts = np.arange(0, len(table), len(table) // _MAX_POINTS + 1)
        counts = np.add.reduceat(~np.isnan(table), starts, dtype=int)
        sums = np.add.reduceat(np.nan_to_num(table), starts)
        return np.transpose(sums / np.where(counts, counts, np.nan))
