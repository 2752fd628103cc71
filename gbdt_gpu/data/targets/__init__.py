"""Step 2: labels, weights, offsets and queries, and exact sums over them."""
