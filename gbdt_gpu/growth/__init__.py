"""The one grower, which drives every backend, and the policy that tells it what to split."""
