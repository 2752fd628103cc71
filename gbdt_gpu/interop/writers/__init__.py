"""Models written in other libraries' formats.

A file scores as the model does. Where it would not, a ValueError gives the way out. A warning says
what form the library wants its input in.
"""
