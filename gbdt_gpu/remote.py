"""Files in S3, Google Cloud Storage and Azure, through fsspec.

Each driver finds credentials as its cloud's own tools do, and takes its other options from fsspec's
configuration. For a public bucket, set FSSPEC_S3_ANON=true, FSSPEC_GS_TOKEN=anon or
FSSPEC_ABFS_ANON=true.
"""

import errno
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from gbdt_gpu import extras

# By scheme, the driver's module and the extra that installs it. These stores show an upload only
# once it is complete, and tell a missing file from a failure. Not all of fsspec's do.
DRIVERS = {
    "s3": ("s3fs", "s3"),
    **dict.fromkeys(("gs", "gcs"), ("gcsfs", "gcs")),
    **dict.fromkeys(("az", "abfs", "abfss"), ("adlfs", "azure")),
    "memory": ("fsspec", "s3"),
}
_BLOCK_BYTES = 16 << 20
_ERRNO: dict[type, int] = {FileNotFoundError: errno.ENOENT, PermissionError: errno.EACCES}


class Status(NamedTuple):
    st_size: int
    kind: str  # "file" or "directory"


@dataclass(frozen=True, order=True)
class Url:
    """A remote file or folder, with those methods of `Path` that reading needs.

    Every failure is an OSError that names the URL. That is why this is no `upath.UPath`, whose
    `exists` and `is_file` take a failure for absence: a fit would overwrite its own checkpoint.
    """

    scheme: str
    path: str  # begins with the bucket
    # Known from a listing, which spares a request for each file.
    status: Status | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}"

    __fspath__ = __str__

    def __truediv__(self, name: str) -> "Url":
        return Url(self.scheme, f"{self.path.rstrip('/')}/{name}")

    @property
    def parts(self) -> list[str]:
        return self.path.rstrip("/").split("/")

    @property
    def parent(self) -> "Url":
        return Url(self.scheme, "/".join(self.parts[:-1]))

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def absolute(self) -> "Url":
        return self

    resolve = absolute

    @contextmanager
    def _file_system(self) -> Iterator[Any]:
        url, bucket = str(self), self.parts[0]
        driver, extra = DRIVERS[self.scheme]
        extras.require(driver, extra, url)
        from fsspec import url_to_fs

        if not bucket:
            raise OSError(errno.EINVAL, "it names no bucket", url)
        try:
            # Only the bucket, since fsspec would take "::" in a file's name for a chain of URLs.
            yield url_to_fs(f"{self.scheme}://{bucket}", use_listings_cache=False)[0]
        except Exception as error:  # the drivers' errors have no common class
            code = _ERRNO.get(type(error), errno.EIO)
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            if code == errno.ENOENT and error.__cause__ is None:  # it has only the file's name
                reason = os.strerror(code)
            elif type(error).__name__ == "NoCredentialsError":
                reason += "; for a public bucket, set FSSPEC_S3_ANON=true"
            raise OSError(code, reason, url) from error

    def _from_listing(self, info: Mapping[str, Any]) -> "Url":
        # Azure's URLs may begin with container@account, but its listings leave the account out.
        _, at_sign, account = self.parts[0].partition("@")
        bucket, _, key = info["name"].lstrip("/").partition("/")
        path = f"{bucket}{at_sign}{account}/{key}"
        return Url(self.scheme, path, Status(info["size"], info["type"]))

    def stat(self) -> Status:
        if self.status:
            return self.status
        with self._file_system() as files:
            return self._from_listing(files.info(str(self))).stat()

    def _kind(self) -> str | None:
        with suppress(FileNotFoundError):
            return self.stat().kind
        return None

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def is_file(self) -> bool:
        return self._kind() == "file"

    def exists(self) -> bool:
        return self._kind() is not None

    def iterdir(self) -> list["Url"]:
        with self._file_system() as files:
            children = map(self._from_listing, files.ls(str(self), detail=True))
        # The clouds' web consoles mark a folder by an empty file of the folder's name.
        return [child for child in children if child.parts != self.parts]

    def matches(self) -> Iterator["Url"]:
        """The files and folders that match this URL as a pattern."""
        with self._file_system() as files:
            return map(self._from_listing, files.glob(str(self), detail=True).values())

    def blocks(self) -> Iterator[bytes]:
        """The file's content. In S3, this fails if the file is replaced meanwhile."""
        if self.stat().kind == "directory":
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(self))
        with self._file_system() as files, files.open(str(self), cache_type="none") as file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    def read_bytes(self) -> bytes:
        return b"".join(self.blocks())

    def _require_key(self) -> str:
        key = self.path.partition("/")[2]
        if not key or key.endswith("/"):
            raise OSError(errno.EISDIR, "it is a folder", str(self))
        return key

    def require_writable(self) -> None:
        """Try the right to write, and leave this file as it is."""
        upload = {"Bucket": self.parts[0], "Key": self._require_key()}
        with self._file_system() as files:
            if self.scheme == "s3":  # where a writer often has no right to delete
                upload_id = files.call_s3("create_multipart_upload", **upload)["UploadId"]
                with suppress(PermissionError):  # writing does not need this right either
                    files.call_s3("abort_multipart_upload", UploadId=upload_id, **upload)
            else:
                files.pipe_file(trial := str(self.parent / f".{secrets.token_hex(8)}.tmp"), b"")
                with suppress(Exception):
                    files.rm_file(trial)

    @contextmanager
    def replacing(self) -> Iterator[BinaryIO]:
        """Yield a local file, which is uploaded once it is complete."""
        self._require_key()
        with tempfile.TemporaryFile() as draft:  # without a name, so that a kill leaves nothing
            yield draft
            draft.flush()
            draft.seek(0)
            with self._file_system() as files:
                files.put_file(f"/dev/fd/{draft.fileno()}", str(self), max_concurrency=2)
