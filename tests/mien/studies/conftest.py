"""Studies whose analyses are given as rows, so that a test decodes no video."""

import pytest

from mien import EMOTIONS, MienError
from mien.core.context import Context
from mien.studies.runner import run_study
from mien.studies.schema import StudyOptions
from mien.studies.study import Study

FPS = 10


def create_face(track, happiness, quality=1.0):
    scores = dict.fromkeys(EMOTIONS, 0.0) | {"happiness": happiness, "neutral": 1 - happiness}
    return {
        "track": track,
        "box": [0, 0, 9, 9],
        "label": "neutral",
        "scores": scores,
        "quality": quality,
    }


class ScriptedStudy:
    """`recordings` maps a file name to the faces of each frame: (track, happiness[, quality])."""

    def __init__(self, directory):
        self.directory = directory
        self.recordings = {}
        self.analyzed_names = []

    def run(self, manifest_text, **options):
        for name in self.recordings:
            if not (self.directory / name).exists():
                (self.directory / name).write_text(name)
        source = self.directory
        if manifest_text:
            (source := self.directory / "manifest.csv").write_text(manifest_text)
        context = Context(output_directory=self.directory / "out")
        result = run_study(source, StudyOptions.parse(options), context, self.analyze)
        return Study.from_result(result, context.output_directory)

    def analyze(self, inputs, options, context):
        self.analyzed_names.append(name := inputs["video"].name)
        frames, segments = self.recordings[name], {}
        if frames is None:
            raise MienError("not_video", "The file is damaged.")
        for index, faces in enumerate(frames):
            if faces is KeyboardInterrupt:
                raise KeyboardInterrupt
            row = {"frame": index, "time": index / FPS, "faces": [create_face(*x) for x in faces]}
            context.emit_row(row)
            for track, *_ in faces:
                segment = {"start": index / FPS, "end": (index + 1) / FPS, "label": "neutral"}
                segments.setdefault(track, []).append(segment)
        return {
            "labels": EMOTIONS,
            "channels": [],
            "faces": [{"track": track, "segments": x} for track, x in segments.items()],
            "main_track": next(iter(segments), None),
            "duration": len(frames) / FPS,
            "model": "scripted",
            "detector": "scripted",
            "warnings": [],
        }


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """Figures are not drawn, as they take a second each."""
    monkeypatch.setattr("mien.studies.report.draw_group_figure", lambda *_: None)
    return ScriptedStudy(tmp_path)
