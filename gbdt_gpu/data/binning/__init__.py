"""Step 4: turn features into bins, and decide how the bins are stored."""
