"""The settings stored in a trained emotion model. Importable without numerical libraries."""

from typing import Literal, Self

from pydantic import ConfigDict, Field

from mien.core.schema import Record
from mien.features.defaults import LBP_DELTA

Region = Literal["face", "frame"]
ViewName = Literal[
    "lbp_mcf", "mhh_eoh", "embedding", "embedding_deviation", "expression", "blendshapes"
]
"""A view is one feature vector of a clip. SVM-2K combines two."""

NETWORK_VIEWS = frozenset({"embedding", "embedding_deviation", "expression", "blendshapes"})
"""The views that the face network computes."""

MAX_SIDE_PIXELS = 4096
# Frame rates within this factor are treated as equal: a repeated frame would end every motion run.
RATE_TOLERANCE = 1.1


class FeatureRecipe(Record):
    """Feature extraction parameters. A model applies its own to every clip that it scores."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    region: Region
    rate: float = Field(ge=1, le=120)
    """Frames per second to which a clip is resampled."""
    width: int = Field(ge=3, le=MAX_SIDE_PIXELS)
    height: int = Field(ge=3, le=MAX_SIDE_PIXELS)
    """A frame is scaled to `width * height` pixels, and keeps its aspect ratio."""
    window: float = Field(ge=0.2, le=10)
    """Length in seconds of the sliding window behind each frame's scores."""
    threshold: int = Field(ge=0, le=254)
    """The MHH motion threshold in grey levels."""
    delta: float = Field(LBP_DELTA, ge=0, le=1)
    """The LBP_MCF change threshold, as a fraction of the previous count."""
    detector: Literal["mien", "yunet", "viola-jones"] | None
    """`mien` is the shipped detector. Null if `region` is `frame`."""
    network: str | None = Field(max_length=200)
    """The network that computes the views other than LBP_MCF and MHH_EOH. Null if none is used."""

    @property
    def window_step_count(self) -> int:
        return max(round(self.window * self.rate), 2)

    def derive_coarser_recipes(self) -> list[Self]:
        """Return variants at half the size, half the rate, and both, down to 16 pixels, 4 fps."""
        rates = [self.rate, self.rate / 2] if self.rate >= 8 else [self.rate]
        divisors = [1, 2] if min(self.width, self.height) >= 32 else [1]
        return [
            self.model_copy(
                update={
                    "rate": rate,
                    "width": self.width // divisor,
                    "height": self.height // divisor,
                }
            )
            for rate in rates
            for divisor in divisors
        ][1:]


class Hyperparameters(Record):
    """SVM-2K hyperparameters, fixed by the paper or selected by cross-validation."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    views: tuple[ViewName, ViewName]
    C_a: float
    C_b: float
    D: float
    weight_a: float
    """The weight of the first view in the decision, from 0 to 1."""
    balanced: bool
    """Whether each view is scaled to unit variance, and each class has the same weight."""
