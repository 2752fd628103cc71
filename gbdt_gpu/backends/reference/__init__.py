"""The NumPy backend: the fallback, and the specification that the others must equal."""
