"""A trained model as plain data, and its file format."""
