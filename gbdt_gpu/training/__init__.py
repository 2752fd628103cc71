"""From parameters and data to a model. `fit.py` is the way in, and `prepare.py` its first step."""
