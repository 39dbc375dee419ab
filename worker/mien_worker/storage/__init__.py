"""The media store, scratch directories and retention."""
