"""Raw rows through finished trees: predictions and SHAP values."""
