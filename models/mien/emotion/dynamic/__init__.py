"""Scoring with trained models on the dynamic features of Meng et al. (2011)."""
