"""The dynamic features of Meng, Romera-Paredes and Bianchi-Berthouze (2011), on arrays."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mien.features.lbp import lbp_codes, lbp_histogram, lbp_mcf
    from mien.features.motion import eoh, mhh, mhh_eoh

__all__ = ["eoh", "lbp_codes", "lbp_histogram", "lbp_mcf", "mhh", "mhh_eoh"]


def __getattr__(name: str) -> Any:
    # Lazy, so that schemas can import `mien.features.defaults` without NumPy and OpenCV.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mien.features import lbp, motion

    return getattr(lbp if name.startswith("lbp_") else motion, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
