"""Plots of a model, with matplotlib."""

__all__: list[str] = []
