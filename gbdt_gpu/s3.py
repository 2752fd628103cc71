"""Objects in S3, through s3fs. Credentials and the endpoint are found as by AWS's own tools."""

import errno
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from gbdt_gpu import extras

SCHEME = "s3://"
_BLOCK_BYTES = 16 << 20
_CODES: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}


class Status(NamedTuple):
    st_size: int
    is_folder: bool

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "Status":
        return cls(entry["size"], entry["type"] == "directory")


@dataclass(frozen=True, order=True)
class Url:
    """With those methods of `Path` that reading needs. Every failure is an OSError that names it.

    fsspec's own `exists` can take any failure for absence, which would start a fit afresh.
    """

    text: str
    # Known from a listing, which spares a request for each object.
    _status: Status | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return self.text

    def __fspath__(self) -> str:
        return self.text

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self.text.rstrip('/')}/{name}")

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.text.removeprefix(SCHEME).rstrip("/").split("/"))

    @property
    def parent(self) -> "Url":
        return Url(SCHEME + "/".join(self.parts[:-1]))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def absolute(self) -> "Url":
        return self

    def resolve(self) -> "Url":
        return self

    @contextmanager
    def _store(self) -> Iterator[Any]:
        s3fs = extras.require("s3fs", "s3", self.text)
        if not self.parts[0]:
            raise OSError(errno.EINVAL, "it names no bucket", self.text)
        try:
            yield s3fs.S3FileSystem(use_listings_cache=False)
        except Exception as error:  # botocore's and aiohttp's have no common class
            code = _CODES.get(type(error), errno.EIO)
            # For a missing object, s3fs gives only its name.
            is_bare = code == errno.ENOENT and error.__cause__ is None
            fault = os.strerror(code) if is_bare else getattr(error, "strerror", None) or str(error)
            raise OSError(code, fault or type(error).__name__, self.text) from error

    def stat(self) -> Status:
        if self._status is not None:
            return self._status
        with self._store() as store:
            return Status.of(store.info(self.text))

    def _found(self) -> Status | None:
        try:
            return self.stat()
        except FileNotFoundError:
            return None

    def exists(self) -> bool:
        return self._found() is not None

    def is_dir(self) -> bool:
        return (status := self._found()) is not None and status.is_folder

    def is_file(self) -> bool:
        return (status := self._found()) is not None and not status.is_folder

    def iterdir(self) -> list["Url"]:
        with self._store() as store:
            entries = [Url(SCHEME + e["name"], Status.of(e)) for e in store.ls(self.text, True)]
        # Consoles mark a folder by an empty object of its own name.
        return [entry for entry in entries if entry.parts != self.parts]

    def matches(self) -> list["Url"]:
        """Of this URL as a pattern."""
        with self._store() as store:
            found = store.glob(self.text, detail=True)
        return [Url(SCHEME + name, Status.of(entry)) for name, entry in found.items()]

    def blocks(self) -> Iterator[bytes]:
        """All of one version: if the object is replaced meanwhile, this fails."""
        if self.stat().is_folder:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), self.text)
        with self._store() as store, store.open(self.text, "rb", cache_type="none") as file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    def read_bytes(self) -> bytes:
        return b"".join(self.blocks())

    def _require_key(self) -> None:
        if len(self.parts) < 2 or self.text.endswith("/"):
            raise OSError(errno.EISDIR, "it is a folder", self.text)

    def probe(self) -> None:
        """Begin an upload and drop it. That needs the right to write, but changes no object."""
        self._require_key()
        with self._store() as store:
            place = {"Bucket": self.parts[0], "Key": "/".join(self.parts[1:])}
            begun = store.call_s3("create_multipart_upload", **place)
            with suppress(PermissionError):  # a right of its own, which writing does not need
                store.call_s3("abort_multipart_upload", UploadId=begun["UploadId"], **place)

    @contextmanager
    def replacing(self) -> Iterator[BinaryIO]:
        """Nothing is sent until the file is complete, and S3 shows only a complete upload."""
        self._require_key()
        with tempfile.TemporaryFile() as draft:  # without a name, so that a kill leaves nothing
            yield draft
            draft.flush()
            draft.seek(0)
            with self._store() as store:
                store.put_file(f"/dev/fd/{draft.fileno()}", self.text, max_concurrency=2)
