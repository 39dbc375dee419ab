"""Filters for time series."""
