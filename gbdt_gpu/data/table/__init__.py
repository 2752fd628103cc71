"""Step 1: read what a user passes as X into columns of numbers, categories and times."""
