"""The baseline, calibrated and model scoring methods."""
