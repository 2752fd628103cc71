"""Other libraries' parameters in our terms.

For each library, `*_names` says what it calls things, and `from_*` converts the values.
"""
