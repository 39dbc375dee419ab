"""Exports of a stress result."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from mien.exports.exporter import Exporter, Json
from mien.exports.plots import TimeSeries, add_panels
from mien.exports.subtitles import Cue

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SCALAR_FIELDS = (
    "frame", "time", "rgb_score", "thermal_score", "score", "stressed", "dropped", "fitted",
    "nose", "forehead", "thermal_frame",
)  # fmt: skip
# Stored rows of release 0.1 lack these.
_OPTIONAL_FIELDS = (
    "periorbital", "perinasal", "cheek", "head_motion", "pulse", "pulse_change", "breathing",
    "breathing_change",
)  # fmt: skip
_ANGLE_COLUMNS = ("yaw", "pitch", "roll")
_BOX_COLUMNS = ("x", "y", "width", "height")
_MISSING_BOX = (None,) * len(_BOX_COLUMNS)
# Row field: panel index, legend label, colour, line width.
_LINE_STYLES = {
    "rgb_score": (0, "RGB", "#56b4e9", 1.0),
    "thermal_score": (0, "thermal", "#e69f00", 1.0),
    "score": (0, "fused", "#222222", 1.8),
    "nose": (1, "nose", "#0072b2", 1.0),
    "forehead": (1, "forehead", "#cc79a7", 1.0),
    "periorbital": (1, "periorbital", "#d55e00", 0.6),
    "perinasal": (1, "perinasal", "#009e73", 0.6),
    "cheek": (1, "cheek", "#8a8f98", 0.6),
}
_RATE_STYLES = {
    "pulse": ("beats a minute", "#b2182b"),
    "breathing": ("breaths a minute", "#2166ac"),
}
_MIN_RATE_MARGIN = 4


class StressExporter(Exporter):
    """One record per RGB frame, one cue per episode, and panels of scores, skin and rates."""

    nullable_dtypes: ClassVar[Mapping[str, str]] = {"stressed": "boolean"}

    def get_labels(self, result: Json | None, rows: Iterable[Json] = ()) -> Sequence[str]:
        """Return the names of the caller's regions."""
        return list((result or next(iter(rows), {})).get("regions", ()))

    def get_columns(self, labels: Sequence[str]) -> list[str]:
        return [
            "file",
            *_SCALAR_FIELDS,
            *_BOX_COLUMNS,
            *(f"thermal_{name}" for name in _BOX_COLUMNS),
            *_ANGLE_COLUMNS,
            *_OPTIONAL_FIELDS,
            *(f"region_{name}" for name in labels),
        ]

    def iter_records(
        self, rows: Iterable[Json], file_name: str, labels: Sequence[str]
    ) -> Iterator[list[Any]]:
        for row in rows:
            boxes = [*(row["box"] or _MISSING_BOX), *(row["thermal_box"] or _MISSING_BOX)]
            yield [
                file_name,
                *(row[name] for name in _SCALAR_FIELDS),
                *boxes,
                *map((row.get("head_pose") or {}).get, _ANGLE_COLUMNS),
                *map(row.get, _OPTIONAL_FIELDS),
                *(row["regions"][name] for name in labels),
            ]

    def get_cues(self, result: Json) -> list[Cue]:
        return [
            Cue(episode["start"], episode["end"], f"stressed (peak {episode['peak']:.2f})")
            for episode in result["episodes"]
        ]

    def draw_panels(self, figure: Figure, result: Json, rows: Iterable[Json]) -> None:
        regions = self.get_labels(result)
        styles = [*_LINE_STYLES.values(), *((1, name, None, 0.6) for name in regions)]
        series = TimeSeries(len(styles))
        for row in rows:
            values = [*map(row.get, _LINE_STYLES), *(row["regions"][name] for name in regions)]
            series.append(row["time"], values)
        times, *columns = series.downsample()
        rates = [name for name in _RATE_STYLES if result.get(name)]
        score_panel, skin_panel, *rate_panels = panels = add_panels(figure, 2 + len(rates))
        for column, (panel_index, label, colour, width) in zip(columns, styles, strict=True):
            if not all(map(math.isnan, column)):
                panels[panel_index].plot(times, column, label=label, color=colour, linewidth=width)
        for panel, name in zip(rate_panels, rates, strict=True):
            _draw_rate(panel, name, result[name], result[f"rest_{name}"])
        episodes = [(episode["start"], episode["end"]) for episode in result["episodes"]]
        for label, spans, y_range, colour in (
            ("episode", episodes, (-1.05, 2.1), "#d55e0030"),
            ("rest span", result["baseline"] + result["calm"], (1.08, 0.1), "#009e73"),
            ("marked stressed", result["stressed"], (1.08, 0.1), "#d55e00"),
        ):
            if spans:
                bars = [(start, end - start) for start, end in spans]
                score_panel.broken_barh(bars, y_range, color=colour, linewidth=0, label=label)
        score_panel.axhline(0, color="#8a8f98", linewidth=0.6)
        verdict = (result["label"] or "no verdict").capitalize()
        title = f"{verdict}, by the {result['method']} method"
        score_panel.set(label=title, ylim=(-1.05, 1.2), yticks=[-1, 0, 1], ylabel="stress score")
        unit = "°C" if result["thermal_unit"] == "celsius" else "relative"
        skin_panel.set(label="Skin", ylabel=unit, xlim=(0, result["duration"] or 1))
        if any(panel.get_legend_handles_labels()[1] for panel in panels):
            figure.legend(loc="outside lower center", ncols=8, frameon=False)


def _draw_rate(panel: Axes, name: str, windows: list[Json], rest_rate: float | None) -> None:
    unit, colour = _RATE_STYLES[name]
    centres = [(window["start"] + window["end"]) / 2 for window in windows]
    rates = [window["bpm"] or math.nan for window in windows]
    panel.plot(centres, rates, color=colour, linewidth=1.2, marker=".", markersize=2)
    title = name.capitalize()
    if reported := [rate for rate in rates if not math.isnan(rate)]:
        panel.set_ylim(min(reported) - _MIN_RATE_MARGIN, max(reported) + _MIN_RATE_MARGIN)
    else:
        panel.set_yticks([])
        title += ": the signal supports no rate"
    if rest_rate is not None:
        panel.axhline(rest_rate, color="#8a8f98", linewidth=0.8, linestyle="--")
        title += f", against {rest_rate:g} at rest (dashed)"
    panel.set(label=title, ylabel=unit)
