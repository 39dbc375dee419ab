"""The suffixes of the files in a zip or directory of thermal frames."""

FRAME_SUFFIX_GROUPS = (
    (".fff", ".seq", ".csq"),
    (".npy",),
    (".mat",),
    (".tif", ".tiff"),
    (".csv", ".tsv"),
    (".pgm",),
    (".png",),
    (".txt", ".asc"),
    (".jpg", ".jpeg"),
    (".bmp",),
)
"""In order of preference, because exports often pair each frame's numbers with a preview."""
FRAME_SUFFIXES = frozenset(suffix for group in FRAME_SUFFIX_GROUPS for suffix in group)
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".asc")
