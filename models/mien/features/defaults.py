"""Default parameters of the features. Importable without numerical libraries."""

MHH_THRESHOLD = 10
"""A pixel is moving if it changes by more than this many grey levels between frames."""
LBP_DELTA = 0.05
"""An LBP count is unchanged if it changes by at most this fraction between frames."""
