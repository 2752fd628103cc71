"""Working with other boosting libraries."""
