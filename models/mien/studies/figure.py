"""The group figure of one event: a panel per measure, and a mean and its interval per group."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import IO, Literal

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mien.core.arrays import Array
from mien.studies.schema import GroupSeries, GroupTimeCourse, StudyMeasure, check_group_count

type _LineStyle = Literal["-", "--", ":"]

# The Okabe-Ito palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c2d5e")
_LINE_STYLES: tuple[_LineStyle, ...] = ("-", "--", ":")
_PANEL_INCHES = (2.7, 2.05)
_MIN_WIDTH_INCHES = 6.5
_MAX_LABEL_LENGTH = 32
_SHARED_SCALE_UNIT = "probability"


def draw_group_figure(
    course: GroupTimeCourse,
    measures: Sequence[StudyMeasure],
    target: Path | IO[bytes],
    file_format: str = "png",
) -> None:
    """Write the figure to `target`. `measures` give the units; `file_format` is png, svg or pdf.

    Raises `MienError` (`invalid_option`) for more than `MAX_GROUP_COUNT` groups.
    """
    units = {measure.name: measure.unit for measure in measures}
    names = list(dict.fromkeys(series.measure for series in course.series))
    groups = list(dict.fromkeys(series.group for series in course.series))
    check_group_count(course.split_by, len(groups))
    styles = {
        group: (_COLOURS[index % len(_COLOURS)], _LINE_STYLES[index // len(_COLOURS)])
        for index, group in enumerate(groups)
    }
    # Names are the user's text, in which a dollar sign must not start a formula.
    with rc_context({"text.parse_math": False, "font.size": 9}):
        figure, panels = _create_panels(len(names), len(groups) if course.split_by else 0)
        times = np.array(course.times) + course.bin_seconds / 2
        for name, panel in zip(names, panels, strict=True):
            for series in (series for series in course.series if series.measure == name):
                position = (groups.index(series.group) + 1) / (len(groups) + 1)
                # The points of a single bin would hide one another.
                offset = (position - 0.5) * course.bin_seconds if len(times) == 1 else 0
                _draw_series(panel, times + offset, series, *styles[series.group])
            _format_panel(panel, name, units[name], course)
        _add_titles(figure, course, styles)
        figure.savefig(target, format=file_format)


def _create_panels(panel_count: int, legend_length: int) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, because an automatic layout would draw the figure twice."""
    row_count = math.ceil(panel_count / (5 if panel_count in (9, 10) else 4))
    column_count = math.ceil(panel_count / row_count)
    width = max(_PANEL_INCHES[0] * column_count, _MIN_WIDTH_INCHES)
    legend_rows = math.ceil(legend_length / _get_legend_column_count(width))
    top, bottom = 1.05 + 0.22 * legend_rows, 0.62
    height = top + bottom + _PANEL_INCHES[1] * max(row_count, 1.3) - 0.5
    figure = Figure((width, height), dpi=120)
    grid = figure.add_gridspec(
        row_count, column_count, left=0.7 / width, right=1 - 0.2 / width, top=1 - top / height,
        bottom=bottom / height, wspace=0.28, hspace=0.42,
    )  # fmt: skip
    return figure, [figure.add_subplot(grid[index]) for index in range(panel_count)]


def _get_legend_column_count(width_inches: float) -> int:
    return int(width_inches / 3)


def _draw_series(panel: Axes, times: Array, series: GroupSeries, colour: str, style: str) -> None:
    subjects = np.array(list(series.subjects.values()), float)
    mean, lower, upper = np.array([series.mean, series.lower, series.upper], float)
    alpha = float(np.clip(1 / math.sqrt(len(subjects)), 0.04, 0.25))
    if len(times) > 1:
        lines = [np.column_stack([times, values]) for values in subjects]
        panel.add_collection(LineCollection(lines, colors=colour, linewidths=0.6, alpha=alpha))
        panel.fill_between(times, lower, upper, color=colour, alpha=0.22, linewidth=0)
    else:
        panel.plot(np.full(len(subjects), times[0]), subjects[:, 0], "_", color=colour, alpha=alpha)
    # A line cannot show a bin that has no neighbour.
    is_present = np.pad(np.isfinite(mean), 1)
    is_isolated = is_present[1:-1] & ~is_present[:-2] & ~is_present[2:]
    if is_isolated.any():
        panel.vlines(times[is_isolated], lower[is_isolated], upper[is_isolated], colour, alpha=0.5)
        panel.plot(times[is_isolated], mean[is_isolated], "o", color=colour, markersize=4)
    panel.plot(times, mean, color=colour, linestyle=style, linewidth=1.9)


def _format_panel(panel: Axes, name: str, unit: str | None, course: GroupTimeCourse) -> None:
    panel.set_title(f"{name} ({unit})" if unit else name, loc="left", fontsize=10, y=1)
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_xlim(0, len(course.times) * course.bin_seconds)
    panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    panel.ticklabel_format(axis="y", useOffset=False)
    if course.relative:
        panel.axhline(0, color="#8a8f98", linewidth=0.6)
    if unit == _SHARED_SCALE_UNIT:  # Autoscaling would make a score near 0 look like a response.
        panel.set_ylim(-1.03 if course.relative else -0.03, 1.03)
    if not any(any(x.subject_count) for x in course.series if x.measure == name):
        panel.text(0.5, 0.5, "no valid values", transform=panel.transAxes, ha="center", color="0.4")
        panel.set_yticks([])


def _add_titles(
    figure: Figure, course: GroupTimeCourse, styles: Mapping[str | None, tuple[str, _LineStyle]]
) -> None:
    subjects: dict[str | None, set[str]] = {group: set() for group in styles}
    for series in course.series:
        subjects[series.group] |= {
            name for name, values in series.subjects.items() if any(x is not None for x in values)
        }
    subject_count = len(set().union(*subjects.values()))
    width, height = figure.get_size_inches()
    left = 0.2 / width
    title = shorten(course.event, int(width * 8), placeholder="…")
    figure.text(left, 1 - 0.3 / height, title, fontsize=13, weight="bold")
    quantity = "Mean change from baseline" if course.relative else "Mean"
    note = f"{quantity} and 95% interval over subjects (n = {subject_count}); faint: each subject"
    figure.text(left, 1 - 0.55 / height, note, color="0.3")
    figure.text(0.5, 0.12 / height, "seconds from onset", ha="center")
    if course.split_by:
        labels = [
            f"{_truncate(f'{course.split_by}: {group or "(empty)"}')} (n = {len(subjects[group])})"
            for group in styles
        ]
        figure.legend(
            [Line2D([], [], color=x, linestyle=y, linewidth=1.9) for x, y in styles.values()],
            labels,
            loc="upper left",
            bbox_to_anchor=(left, 1 - 0.68 / height),
            borderaxespad=0,
            borderpad=0,
            ncols=_get_legend_column_count(width),
            frameon=False,
        )


def _truncate(text: str) -> str:
    return text if len(text) <= _MAX_LABEL_LENGTH else f"{text[: _MAX_LABEL_LENGTH - 1]}…"
