"""Plots of a model, with matplotlib."""
