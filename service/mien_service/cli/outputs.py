"""The files and JSON that an analysis command writes."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mien.core.errors import MienError
from mien.core.spool import SpooledAnalysis
from mien.exports import EmotionExporter, Exporter
from mien.exports.elan import format_eaf, get_tiers
from mien.exports.openface import iter_openface_csv
from mien.stress.schema import ANNOTATED_FILE
from mien_service.cli.terminal import print_error


def print_analysis_json(source: Path, analysis: SpooledAnalysis) -> None:
    """Stream the result to standard output, with `source` under `file` and rows under `frames`."""
    result_json = json.dumps({"file": str(source), **analysis.result})
    sys.stdout.flush()
    write = sys.stdout.buffer.write
    write(f'{result_json[:-1]}, "frames": [\n'.encode())
    for index, line in enumerate(analysis.iter_row_lines()):
        write(b"," + line if index else line)
    write(b"]}\n")


def prepare_output(target: Path | None, input_paths: Sequence[Path] = ()) -> None:
    """Create the parent directory of `target`, and refuse a `target` that is an input.

    Commands call this first, so that an unusable path fails before the analysis runs.
    """
    if target is None:
        return
    if _is_input(target, input_paths):
        raise MienError("invalid_option", f"{target} is an input; it would be overwritten.")
    target.parent.mkdir(parents=True, exist_ok=True)


def prepare_plot(target: Path | None, input_paths: Sequence[Path] = ()) -> None:
    """Like `prepare_output`, and refuse an unsupported image format."""
    if target and get_plot_format(target) not in ("png", "svg"):
        raise MienError(
            "invalid_option", f"--plot needs a file name ending in .png or .svg, got {target}."
        )
    prepare_output(target, input_paths)


def get_plot_format(target: Path) -> str:
    return target.suffix.lower().removeprefix(".")


@dataclass
class OutputWriter:
    """Writes the requested exports. A batch shares one CSV and has the other files per input."""

    input_paths: list[Path]
    csv_path: Path | None = None
    plot_path: Path | None = None
    vtt_path: Path | None = None
    is_batch: bool = False
    elan_path: Path | None = None
    openface_path: Path | None = None
    _written_paths: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        prepare_plot(self.plot_path, self.input_paths)
        for target in (self.csv_path, self.vtt_path, self.elan_path, self.openface_path):
            prepare_output(target, self.input_paths)

    def write_exports(self, exporter: Exporter, source: Path, analysis: SpooledAnalysis) -> None:
        """Write the exports of the input `source`, and keep its annotated video if it has one."""
        result = analysis.result
        exporter = exporter.select_channels(result)
        if self.csv_path:
            is_first = self.csv_path not in self._written_paths
            self._written_paths.add(self.csv_path)
            file_name = str(source) if self.is_batch else source.name
            labels = exporter.get_labels(result)
            chunks = exporter.iter_csv(analysis.iter_rows(), file_name, labels, header=is_first)
            with self.csv_path.open("wb" if is_first else "ab") as file:
                file.writelines(chunk.encode(errors="replace") for chunk in chunks)
        if self.plot_path:
            target = self._choose_path(self.plot_path, source)
            exporter.write_plot(result, analysis.iter_rows(), target, get_plot_format(target))
        if self.vtt_path:
            target = self._choose_path(self.vtt_path, source)
            target.write_text(exporter.format_webvtt(result), encoding="utf-8")
        if self.elan_path:
            target = self._choose_path(self.elan_path, source)
            kind = "emotion" if isinstance(exporter, EmotionExporter) else "stress"
            media_path = Path(os.path.relpath(source, target.parent))
            target.write_bytes(format_eaf(get_tiers(kind, result), media_path))
        if self.openface_path:
            with self._choose_path(self.openface_path, source).open("w", newline="") as text_file:
                text_file.writelines(iter_openface_csv(analysis.iter_rows(), result["channels"]))
        if (annotated_path := analysis.directory / ANNOTATED_FILE).exists():
            target = self._reserve_path(Path(f"{source.stem}.{ANNOTATED_FILE}"))
            shutil.move(annotated_path, target)
            print_error(f"wrote {target}")

    def _choose_path(self, requested: Path, source: Path) -> Path:
        if not self.is_batch:
            return requested
        return self._reserve_path(requested.with_stem(f"{requested.stem}-{source.stem}"))

    def _reserve_path(self, preferred: Path) -> Path:
        """Number `preferred` if it is taken: inputs in different directories may share a name."""
        target, number = preferred, 1
        while target in self._written_paths or _is_input(target, self.input_paths):
            number += 1
            target = preferred.with_stem(f"{preferred.stem}-{number}")
        self._written_paths.add(target)
        return target


def _is_input(path: Path, input_paths: Sequence[Path]) -> bool:
    return path.resolve() in map(Path.resolve, input_paths)
