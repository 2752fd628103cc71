"""The classic learners' search for splits."""
