"""`Dataset`, `train`, `cv`, `Model` and `load`: a thin face over the layers below."""
