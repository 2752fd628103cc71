"""What a model has learnt: SHAP values, importance, dependence, and its trees in words."""
