"""Read the models that XGBoost and LightGBM save. Their files are untrusted, as our own are."""
