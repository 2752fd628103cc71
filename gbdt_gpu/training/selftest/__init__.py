"""No kernel's result is trusted before it has matched NumPy's on that model of card.

Each variant of a kernel is checked when it is first asked for, so a fit compiles and tests only
what it needs. `checks` has the work to compare, `choosing` the check for each kernel, and
`verdicts` what has passed.
"""
