"""Say which of several inputs an error is about."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Put `subject` before the message of a ValueError or TypeError."""
    try:
        yield
    except MemoryError:
        raise
    except (ValueError, TypeError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"{subject}: {error}") from error
