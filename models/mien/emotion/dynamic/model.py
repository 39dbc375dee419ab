"""A trained emotion model: its classifiers, and their representation in a model file."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mien.core.schema import Record
from mien.emotion.dynamic.network_views import get_network_view_sizes
from mien.emotion.dynamic.report import EmotionReport
from mien.emotion.dynamic.schema import (
    NETWORK_VIEWS,
    RATE_TOLERANCE,
    FeatureRecipe,
    Hyperparameters,
    ViewName,
)
from mien.networks.embedding import get_embedding_specification
from mien.networks.expression import compute_softmax
from mien.networks.face import FACE_WEIGHTS
from mien.registry.model_file import ModelFile, make_invalid_model_error, read_model, write_model

Floats = NDArray[np.float64]

_FEATURE_COUNTS: dict[ViewName, int] = {"lbp_mcf": 768, "mhh_eoh": 1920}
# A recipe still applies to a clip with this fraction of its pixel count.
_MIN_PIXEL_FRACTION = 0.7


class _StoredSettings(Record):
    recipe: FeatureRecipe
    constants: Hyperparameters
    coarser: list[FeatureRecipe] = Field(max_length=8)
    """Further recipes, each with a classifier, for clips below the first one's rate or size."""


@dataclass(frozen=True)
class LinearClassifier:
    """One linear decision function per label, summed over views."""

    weights: dict[ViewName, Floats]
    """(labels, features) for each view."""
    bias: Floats
    """(labels,)"""

    def compute_decisions(self, views: Mapping[ViewName, NDArray[Any]]) -> Floats:
        """Map views of shape (..., features) to decision values of shape (..., labels)."""
        terms = [views[name] @ weights.T for name, weights in self.weights.items()]
        return np.asarray(sum(terms) + self.bias)


@dataclass(frozen=True)
class ResolutionLevel:
    """A recipe at one frame rate and size, and the classifier trained on its features."""

    recipe: FeatureRecipe
    classifier: LinearClassifier
    clip_calibration: Floats
    window_calibration: Floats
    """(2, points): step counts, and the softmax's inverse temperature at each."""

    def compute_scores(
        self, views: Mapping[ViewName, Floats], step_count: int, calibration: Floats
    ) -> Floats:
        """Return (labels,) probabilities for views accumulated over `step_count` steps."""
        inverse_temperature = np.interp(step_count, *calibration)
        return compute_softmax(self.classifier.compute_decisions(views) * inverse_temperature)

    def compute_deficits(self, rate: float, pixel_count: int) -> tuple[float, float]:
        """Return the factors by which a clip's rate and size are too low; 1 where they suffice."""
        recipe = self.recipe
        return (
            max(recipe.rate / (RATE_TOLERANCE * rate), 1),
            max(_MIN_PIXEL_FRACTION * recipe.width * recipe.height / pixel_count, 1),
        )


@dataclass(frozen=True)
class EmotionModel:
    labels: list[str]
    hyperparameters: Hyperparameters
    levels: list[ResolutionLevel]
    """Finest first. Upsampling adds no detail, so a slow or small clip uses a coarser level."""
    network: bytes | None
    """The ONNX network that computes `NETWORK_VIEWS`, if the model uses any.

    The model stores its own copy, so that it survives a change of the shipped network.
    """
    subject_fingerprints: NDArray[np.uint64]
    clip_fingerprints: NDArray[np.uint64]
    """These identify the training data, so that an evaluation can report it separately."""

    @property
    def recipe(self) -> FeatureRecipe:
        return self.levels[0].recipe

    def select_level(self, rate: float, pixel_count: int) -> ResolutionLevel:
        """Return the finest level that a clip of this frame rate and size supports."""
        return min(self.levels, key=lambda level: level.compute_deficits(rate, pixel_count))

    def save(self, path: Path, report: EmotionReport) -> None:
        """Write the model and its `report` to the model file `path`."""
        arrays: dict[str, NDArray[Any]] = {
            "subjects": self.subject_fingerprints,
            "clips": self.clip_fingerprints,
        }
        for index, level in enumerate(self.levels):
            for view_name, weights in level.classifier.weights.items():
                arrays[f"weights_{view_name}_{index}"] = weights
            arrays[f"bias_{index}"] = level.classifier.bias
            arrays[f"clip_sharpness_{index}"] = level.clip_calibration
            arrays[f"window_sharpness_{index}"] = level.window_calibration
        if self.network:
            arrays["network"] = np.frombuffer(self.network, np.uint8)
        settings = _StoredSettings(
            recipe=self.recipe,
            constants=self.hyperparameters,
            coarser=[level.recipe for level in self.levels[1:]],
        )
        write_model(path, "emotion", self.labels, settings, report, arrays)


def load_model(path: Path) -> EmotionModel:
    """Read and validate the emotion model file at `path`.

    Raises
    ------
    MienError
        If the file is damaged, inconsistent, of another kind or of a newer format.
    """
    file = read_model(path, "emotion")
    settings, labels = file.parse_settings(_StoredSettings), file.info.labels
    if file.parse_report(EmotionReport).labels != labels:
        raise make_invalid_model_error(f"its report has other labels than {labels}")
    _check_settings(settings)
    view_names = settings.constants.views
    feature_counts, network = _FEATURE_COUNTS.copy(), None
    if NETWORK_VIEWS.intersection(view_names):
        network = file.get_array("network", None).tobytes()
        # The same object compares equal at once, in every frame.
        network = FACE_WEIGHTS if network == FACE_WEIGHTS else network
        feature_counts |= _get_view_sizes(network, view_names)

    def read_level(index: int, recipe: FeatureRecipe) -> ResolutionLevel:
        def read_per_label(name: str, *shape: int) -> Floats:
            return file.get_array(f"{name}_{index}", len(labels), *shape).astype(np.float64)

        weights = {
            name: read_per_label(f"weights_{name}", feature_counts[name]) for name in view_names
        }
        return ResolutionLevel(
            recipe,
            LinearClassifier(weights, read_per_label("bias")),
            _read_calibration(file, f"clip_sharpness_{index}"),
            _read_calibration(file, f"window_sharpness_{index}"),
        )

    recipes = [settings.recipe, *settings.coarser]
    return EmotionModel(
        labels=labels,
        hyperparameters=settings.constants,
        levels=[read_level(index, recipe) for index, recipe in enumerate(recipes)],
        network=network,
        subject_fingerprints=file.get_array("subjects", None),
        clip_fingerprints=file.get_array("clips", None),
    )


def compute_fingerprints(texts: Iterable[str]) -> NDArray[np.uint64]:
    """Return the first 64 bits of each text's SHA-256 digest."""
    digests = b"".join(hashlib.sha256(text.encode()).digest()[:8] for text in texts)
    return np.frombuffer(digests, "<u8")


def _check_settings(settings: _StoredSettings) -> None:
    region, detector = settings.recipe.region, settings.recipe.detector
    view_names = settings.constants.views
    if view_names[0] == view_names[1]:
        raise make_invalid_model_error(f"both of its views are {view_names[0]!r}")
    if (region == "face") != (detector is not None):
        raise make_invalid_model_error(
            f"it has region={region!r} and detector={detector!r}, but a recipe names a detector "
            "if and only if its region is 'face'"
        )
    if any(recipe.region != region for recipe in settings.coarser):
        raise make_invalid_model_error(f"not all of its recipes have region={region!r}")
    if (names := NETWORK_VIEWS.intersection(view_names)) and region != "face":
        raise make_invalid_model_error(f"region={region!r} has no {min(names)} view")


def _get_view_sizes(network: bytes, view_names: Iterable[ViewName]) -> dict[ViewName, int]:
    if get_embedding_specification(network) is None:
        raise make_invalid_model_error(
            "its network is not one that Mien has shipped up to this release. If a later "
            "release trained it, upgrade Mien"
        )
    sizes = get_network_view_sizes(network)
    if missing := NETWORK_VIEWS.intersection(view_names) - sizes.keys():
        raise make_invalid_model_error(f"its network has no {min(missing)} view")
    return sizes


def _read_calibration(file: ModelFile, name: str) -> Floats:
    curve = file.get_array(name, 2, None).astype(np.float64)
    if not curve.size or (curve < 0).any() or (np.diff(curve[0]) < 1).any():
        raise make_invalid_model_error(
            f"the array {name!r} must hold increasing step counts and no negative value"
        )
    return curve
