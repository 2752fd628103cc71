"""Tables in files: reading them, and writing predictions."""
