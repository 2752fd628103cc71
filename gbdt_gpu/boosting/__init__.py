"""Rounds of boosting, and the loop that runs, scores and stops them."""
