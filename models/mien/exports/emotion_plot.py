"""The timeline of an emotion result: each track's scores, then a panel for each channel."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from mien.core.colours import get_label_colours
from mien.emotion.channels import get_field_columns, get_field_values, select_fields
from mien.emotion.declaration import ChannelField
from mien.exports.exporter import Json
from mien.exports.plots import PANEL_HEIGHT, TimeSeries, add_panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from mien.core.arrays import Array

_MAX_TRACKS = 8
_MAX_TRACKS_WITH_CHANNELS = 3
_SOLID_LINE_COUNT = 8  # Further labels reuse colours, so their lines are dashed.
_LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73")
_LINE_PANEL_HEIGHT = 1.5
_HEATMAP_ROW_HEIGHT = 0.12
_LOW_QUALITY = 0.5


class _TrackSeries:
    """The plotted values of one `track`: its scores and quality, and its channels' `fields`."""

    def __init__(self, track: Json, labels: Sequence[str], fields: dict[str, ChannelField]) -> None:
        self.track, self.fields, self._labels = track, fields, labels
        self.name = track.get("name") or f"Face {track['track']}"
        self.scores = TimeSeries(1 + len(labels))
        self.channels = {name: TimeSeries(len(get_field_columns(name))) for name in fields}
        self.present_fields: set[str] = set()

    def add_face(self, time: float, face: Json) -> None:
        """Add the track's `face` in the row at `time`. It is empty if the track is not visible."""
        self.scores.append(
            time, [face.get("quality"), *map(face.get("scores", {}).get, self._labels)]
        )
        for name, series in self.channels.items():
            series.append(time, get_field_values(face, name))
            if face.get(name) is not None:
                self.present_fields.add(name)

    def group_fields(self) -> list[list[str]]:
        """Return the fields of each channel's panel. Rows from release 0.1 have none."""
        names_by_channel = defaultdict(list)
        for name, field in self.fields.items():
            if name in self.present_fields:
                names_by_channel[field.channel.name].append(name)
        return list(names_by_channel.values())


def draw_timeline(
    figure: Figure, result: Json, rows: Iterable[Json], merges: Mapping[int, int]
) -> None:
    """Draw the longest tracks of `result` on `figure`, reading `rows` once.

    `merges` maps a track of `rows` to the track of `result` that includes it.
    """
    labels, tracks = result["labels"], _create_series(result)
    if not tracks:
        (panel,) = add_panels(figure, 1)
        panel.set(label="No face was found", xlim=(0, result["duration"] or 1), yticks=[])
        return
    start = None
    for row in rows:
        start = row["time"] if start is None else start
        faces = {merges.get(face["track"], face["track"]): face for face in row["faces"]}
        for series in tracks:
            series.add_face(row["time"], faces.get(series.track["track"], {}))
    start = start or 0
    end = result["duration"] if result["duration"] > start else start + 1
    layout = []
    for series in tracks:
        layout.append((PANEL_HEIGHT, partial(_draw_scores, series, labels)))
        for names in series.group_fields():
            if series.fields[names[0]].plot == "heatmap":
                height = 0.5 + _HEATMAP_ROW_HEIGHT * len(get_field_columns(names[0]))
                layout.append((height, partial(_draw_heatmap, series, names[0], end)))
            else:
                layout.append((_LINE_PANEL_HEIGHT, partial(_draw_lines, series, names)))
    panels = add_panels(figure, [height for height, _ in layout])
    for panel, (_, draw_panel) in zip(panels, layout, strict=True):
        draw_panel(panel)
    panels[0].set_xlim(start, end)
    legend = figure.legend(
        panels[0].lines, labels, loc="outside upper center", ncols=8, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    if len(result["faces"]) > len(tracks):
        legend.set_title(f"The {len(tracks)} longest of {len(result['faces'])} tracks")


def _create_series(result: Json) -> list[_TrackSeries]:
    fields = select_fields(tuple(result.get("channels", ())))
    fields = {name: field for name, field in fields.items() if field.plot}
    longest = sorted(result["faces"], key=lambda track: -track["frames"])[:_MAX_TRACKS]
    tracks = [
        _TrackSeries(track, result["labels"], fields if rank < _MAX_TRACKS_WITH_CHANNELS else {})
        for rank, track in enumerate(longest)
    ]
    return sorted(tracks, key=lambda series: series.track["track"])


def _draw_scores(series: _TrackSeries, labels: Sequence[str], panel: Axes) -> None:
    track, colours = series.track, get_label_colours(labels)
    times, quality, *scores = series.scores.downsample()
    bars_by_label = defaultdict(list)
    for segment in track["segments"]:
        duration = segment["end"] - segment["start"]
        bars_by_label[segment["label"]].append((segment["start"], duration))
    for index, label in enumerate(labels):
        style = "-" if index < _SOLID_LINE_COUNT else "--"
        _plot_line(panel, times, scores[index], color=colours[label], linestyle=style)
        panel.broken_barh(bars_by_label[label], (1.04, 0.08), color=colours[label], linewidth=0)
    if (is_low := quality < _LOW_QUALITY).any():
        panel.fill_between(times, 0, 1, is_low, color="#0002", linewidth=0, label="low quality")
    if blinks := track.get("blinks"):
        heights = [-0.06] * len(blinks)
        panel.scatter(blinks, heights, c="#222", marker="|", linewidths=1, label="blink")
    if blinks or is_low.any():
        _add_legend(panel)
    suffix = ", uncertain" if track["uncertain"] else ""
    score = (track.get("mean_scores") or track["scores"])[track["label"]]
    average = " on average" if track.get("mean_scores") else ""
    title = f"{series.name}: {track['label']} ({score:.0%}{average}{suffix})"
    panel.set(label=title, ylim=(-0.1, 1.13), yticks=[0, 0.5, 1], ylabel="probability")


def _draw_lines(series: _TrackSeries, names: list[str], panel: Axes) -> None:
    panel.set_prop_cycle(color=_LINE_COLOURS)
    for name in names:
        times, *columns = series.channels[name].downsample()
        for column_name, values in zip(get_field_columns(name), columns, strict=True):
            _plot_line(panel, times, values, label=column_name, linewidth=1)
    _add_legend(panel)
    field = series.fields[names[0]]
    subject = " and ".join(names).replace("_", " ")
    panel.set(label=f"{series.name}: {subject}", ylabel=field.unit)
    panel.grid(axis="y", color="#0001")


def _draw_heatmap(series: _TrackSeries, name: str, end: float, panel: Axes) -> None:
    table, columns = series.channels[name].downsample(), get_field_columns(name)
    edges = [*table[0], max(end, table[0][-1])]
    panel.pcolormesh(
        edges, range(len(columns) + 1), table[1:], cmap="Blues", vmin=0, vmax=1, rasterized=True
    )
    panel.set_yticks([index + 0.5 for index in range(len(columns))], columns, fontsize=7)
    title = f"{series.name}: {name.replace('_', ' ')}, from 0 (light) to 1 (dark)"
    panel.set(label=title, ylim=(len(columns), 0))


def _plot_line(panel: Axes, times: Array, values: Array, **style: Any) -> None:
    panel.plot(times, values, marker="." if len(times) < 3 else "", clip_on=False, **style)


def _add_legend(panel: Axes) -> None:
    """Add a legend above the right end of `panel`, on the line of its title."""
    panel.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=4,
        frameon=False,
        borderaxespad=0,
        fontsize=9,
    )
