"""Tables whose rows lie with several workers."""
