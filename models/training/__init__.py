"""Recipes for the shipped networks. They import nothing from `mien`; see docs/model-card.md."""
