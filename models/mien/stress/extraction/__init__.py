"""Per-frame feature extraction from the RGB and thermal streams."""
