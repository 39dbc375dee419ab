"""Mien reads faces in video: expression scores, and stress timelines from RGB and thermal pairs."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mien.core.errors import MienError

if TYPE_CHECKING:
    from mien import features
    from mien.emotion.pipeline import analyze_emotion
    from mien.emotion.schema import EMOTIONS
    from mien.emotion.session import EmotionSession
    from mien.io.thermal import read_thermal
    from mien.networks.expression import score_faces
    from mien.stress.pipeline import analyze_stress
    from mien.studies.runner import analyze_study
    from mien.svm2k import SVM2K

# onnxruntime reads this when it is imported. Otherwise it stores a device id in the user's cache
# directory and reports to Microsoft. Child processes inherit the variable.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "EMOTIONS",
    "SVM2K",
    "EmotionSession",
    "MienError",
    "analyze_emotion",
    "analyze_stress",
    "analyze_study",
    "features",
    "read_thermal",
    "score_faces",
]

# Loaded on first use, so that the API and `mien --help` import no numerical library.
_LAZY_EXPORT_MODULES = {
    "EMOTIONS": "mien.emotion.schema",
    "SVM2K": "mien.svm2k",
    "EmotionSession": "mien.emotion.session",
    "analyze_emotion": "mien.emotion.pipeline",
    "analyze_stress": "mien.stress.pipeline",
    "analyze_study": "mien.studies.runner",
    "read_thermal": "mien.io.thermal",
    "score_faces": "mien.networks.expression",
}


def __getattr__(name: str) -> Any:
    if name == "features":
        return import_module("mien.features")
    if name in _LAZY_EXPORT_MODULES:
        return getattr(import_module(_LAZY_EXPORT_MODULES[name]), name)
    raise AttributeError(f"module 'mien' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
