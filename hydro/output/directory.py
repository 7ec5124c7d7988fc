"""A locked output directory in which only files recorded in its manifest are replaced or removed."""

import contextlib
import itertools
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from eosplug.core.atomic_write import report_write_errors
from eosplug.core.errors import EosError
from hydro.output.legacy_output import is_unrecorded_output
from hydro.output.manifest import MANIFEST_NAME, Manifest, compute_digest

LOCK_NAME = "eosplug.lock"
STAGING_NAME = ".eosplug-staging"
_MAX_LISTED_CONFLICTS = 5
log = logging.getLogger(__name__)


def get_staging_path(path: Path) -> Path:
    """Return where `path` is written before its commit: on the same file system, for the rename."""
    return path.parent / STAGING_NAME / path.name


def stage_file(path: Path, write: Callable[[Path], object]) -> str:
    """Call `write` with the staging path of `path`, and return the digest of what it wrote. Needs no lock."""
    staging_path = get_staging_path(path)
    with report_write_errors(path):
        staging_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            write(staging_path)
        except EosError as error:
            raise EosError(str(error).replace(str(staging_path), str(path))) from error
        return compute_digest(staging_path)


class OutputDirectory:
    """The directory `path`, as `lock_output_directory` yields it. Names are relative POSIX paths."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = Manifest(path, get_staging_path(path / MANIFEST_NAME))

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Raise if writing any of `names` would overwrite something that eosplug did not write."""
        conflicts = [
            str(self.path / name)
            for name in names
            if self._is_foreign(name) and not self._is_unrecorded_output(name)
        ]
        if conflicts:
            omitted_count = len(conflicts) - _MAX_LISTED_CONFLICTS
            listed = ", ".join(conflicts[:_MAX_LISTED_CONFLICTS])
            raise EosError(
                f"Cannot write {listed}{f' and {omitted_count} more' if omitted_count > 0 else ''}: "
                "refusing to overwrite what eosplug did not write, or what has changed since it did. "
                "Move it, or choose another output directory."
            )

    def _is_foreign(self, name: str) -> bool:
        return os.path.lexists(self.path / name) and not self.manifest.owns_file(name)

    def _is_unrecorded_output(self, name: str) -> bool:
        return name not in self.manifest.digests and is_unrecorded_output(self.path, name)

    def write_file(self, name: str, write: Callable[[Path], object]) -> None:
        """Call `write` with a staging path, and commit what it wrote as `name`."""
        self.commit_files({name: stage_file(self.path / name, write)})

    def commit_files(self, digests: Mapping[str, str]) -> None:
        """Record each staged file's digest, and then rename it into place."""
        for name in filter(self._is_foreign, digests):
            self.require_replaceable([name])
            self._back_up(name)
        self.manifest.append_digests(digests)
        for name in digests:
            with report_write_errors(self.path / name):
                get_staging_path(self.path / name).replace(self.path / name)
            self.manifest.confirm_digest(name)

    def rename_file(self, name: str, new_name: str) -> None:
        """Move a file to the unused `new_name`. It stays recorded if it was."""
        is_owned = self.manifest.owns_file(name)
        with report_write_errors(self.path / new_name):
            if is_owned:
                self.manifest.append_digests({new_name: compute_digest(self.path / name)})
            (self.path / name).replace(self.path / new_name)
        self.manifest.remove_entry(name)
        if is_owned:
            self.manifest.confirm_digest(new_name)
        else:
            self.manifest.remove_entry(new_name)

    def choose_backup_name(self, name: str) -> str:
        """Return the first unused of STEM.previous.SUFFIX, STEM.previous-2.SUFFIX, ..."""
        path = PurePosixPath(name)
        return self.choose_unused_name(str(path.with_stem(f"{path.stem}.previous")))

    def choose_unused_name(self, name: str) -> str:
        """Return the first unused of `name`, STEM-2.SUFFIX, STEM-3.SUFFIX, ..."""
        path = PurePosixPath(name)
        numbered_names = (str(path.with_stem(f"{path.stem}-{number}")) for number in itertools.count(2))
        candidates = itertools.chain([name], numbered_names)
        return next(candidate for candidate in candidates if not os.path.lexists(self.path / candidate))

    def _back_up(self, name: str) -> None:
        backup_name = self.choose_backup_name(name)
        self.rename_file(name, backup_name)
        log.warning("%s is in no manifest, so it is kept as %s.", self.path / name, backup_name)

    def remove_files(self, names: Iterable[str]) -> None:
        """Delete those of `names` that are recorded and unchanged, and subdirectories left empty."""
        for name in names:
            path = self.path / name
            if self.manifest.owns_file(name):
                with report_write_errors(path):
                    path.unlink()
                self.manifest.remove_entry(name)
                if path.parent != self.path:
                    _remove_if_empty(path.parent)
            elif self._is_unrecorded_output(name):
                self._back_up(name)  # it could be mistaken for a new result


@contextlib.contextmanager
def lock_output_directory(path: Path) -> Iterator[OutputDirectory]:
    """Create and lock `path`. The operating system releases the lock if the process dies.

    If the block writes nothing, `path` is left as it was.
    """
    lock = FileLock(path / LOCK_NAME, blocking=False, thread_local=False)
    with report_write_errors(path):
        is_new = not path.exists()
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise EosError(
                f"{path} is locked by a run in progress. Wait for it, or choose another output directory."
            ) from None
    try:
        _remove_staged_files(path)
        yield OutputDirectory(path)
    finally:
        _remove_staged_files(path)
        with contextlib.suppress(OSError):  # safe while held: filelock rejects a lock on an unlinked file
            if (path / LOCK_NAME).stat().st_size == 0:
                (path / LOCK_NAME).unlink()
        lock.release()
        if is_new:
            _remove_if_empty(path)


def _remove_staged_files(path: Path) -> None:
    shutil.rmtree(path / STAGING_NAME, ignore_errors=True)
    for staging_directory in list(path.glob(f"frames-*/{STAGING_NAME}")):
        shutil.rmtree(staging_directory, ignore_errors=True)
        _remove_if_empty(staging_directory.parent)


def _remove_if_empty(directory: Path) -> None:
    with contextlib.suppress(OSError):
        directory.rmdir()
