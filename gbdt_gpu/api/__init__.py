"""`Dataset`, `train`, `cv`, `Model` and `load`, and all that sets a fit up."""
