"""Options for training and evaluating emotion models. Importable without numerical libraries."""

from pydantic import Field

from mien.core.schema import Options
from mien.core.spans import Seconds
from mien.emotion.dynamic.schema import Region
from mien.features.defaults import MHH_THRESHOLD

NO_SUBJECTS_WARNING = (
    "Without subjects the result is not person-independent: expect a lower recall on new people. "
    "Add a subject column to the manifest to hold subjects out."
)


class EmotionTrainingOptions(Options):
    region: Region = "face"
    """Where motion is measured: the main face, or the whole frame for gestures."""
    paper: bool = False
    """Use the paper's views and hyperparameters instead of selecting them by cross-validation."""
    rate: float | None = Field(None, ge=1, le=120)
    """Frames per second to which clips are resampled. By default their own rate, up to 30."""
    size: int | None = Field(None, ge=16, le=1080)
    """The shorter side in pixels to which frames are scaled. By default their own, up to 240."""
    window: Seconds = Field(1, ge=0.2, le=10)
    """Length in seconds of the sliding window behind each frame's scores."""
    threshold: int = Field(MHH_THRESHOLD, ge=0, le=254)
    """A pixel is moving if it changes by more than this many grey levels between frames."""
