"""Metrics and cross-validation folds."""
