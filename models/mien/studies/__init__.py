"""Studies: the events of a manifest, summarised per line and over subjects."""
