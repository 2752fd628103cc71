"""Predictions, leaves, metrics and explanations of a finished model, on a given backend."""
