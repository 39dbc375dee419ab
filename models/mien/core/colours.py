"""One colour per label, the same in plots and annotated video."""

from collections.abc import Sequence

# The Okabe-Ito palette with grey and dark red added; safe for colour-blind readers.
_PALETTE = ("#bfc2c7", "#e69f00", "#56b4e9", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#8c2d5e")


def get_label_colours(labels: Sequence[str]) -> dict[str, str]:
    """Return a `#rrggbb` colour for each label, by index. The palette repeats after eight."""
    return {label: _PALETTE[index % len(_PALETTE)] for index, label in enumerate(labels)}
