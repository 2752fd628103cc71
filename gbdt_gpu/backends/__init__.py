"""The three implementations of `protocol`. Each is imported only when it is chosen."""
