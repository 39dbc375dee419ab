"""Training and evaluation of stress models on labelled recordings."""
