"""`Dataset`, `train`, `Model` and `load`: a thin face over the layers below."""
