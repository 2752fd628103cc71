"""How many threads a fit takes by default."""

import os
import time
from functools import lru_cache

import joblib  # here, since it cannot be imported once the main thread has ended


def usable_cpus() -> int:
    """The CPUs that this process may use, within its affinity and its container's quota.

    Counting reads files, which would slow a one-row prediction, so a count is kept for a second.
    """
    return _count_cpus(process_id=os.getpid(), second=int(time.monotonic()))


@lru_cache(maxsize=1)
def _count_cpus(process_id: int, second: int) -> int:
    """The arguments are only the cache's key."""
    return int(joblib.cpu_count())
