"""Atomic file replacement: a failed write leaves the existing file unchanged."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eosplug.core.errors import EosError

PathLike = str | os.PathLike[str]


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` if the block succeeds."""
    target = Path(path)
    temporary_path = target.parent / f".{target.stem}.{uuid.uuid4().hex[:8]}{target.suffix}"
    with report_write_errors(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            with temporary_path.open("rb+") as stream:
                os.fsync(stream.fileno())
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


def require_writable(path: PathLike) -> None:
    """Raise `EosError` if `path` cannot be created. Call it before a long computation."""
    target = Path(path)
    with report_write_errors(target):
        tempfile.TemporaryFile(dir=next(filter(Path.exists, target.absolute().parents))).close()


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Raise an `OSError` of the block as an `EosError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise EosError(
            f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}."
        ) from error
