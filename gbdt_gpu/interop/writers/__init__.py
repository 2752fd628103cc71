"""Models written in other libraries' formats.

A file scores as the model does. Where that needs something of whoever serves it, a warning says
what; where a format cannot hold the model, a ValueError says how to train one that it can.
"""
