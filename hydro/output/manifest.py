"""The record of which files in a directory eosplug wrote, by name and by content."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from eosplug.core.atomic_write import report_write_errors
from eosplug.core.errors import EosError

MANIFEST_NAME = "eosplug-manifest"
_HEADER = "# eosplug manifest 1"
_ENTRY = re.compile(r"([0-9a-f]{64})  ((?:\w[\w.-]*/)?\w[\w.-]*)")  # no name leads out of the directory


def compute_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_manifest(directory: Path) -> dict[str, list[str]]:
    """Return the digests that are recorded for each name in `directory`."""
    path = directory / MANIFEST_NAME
    if not os.path.lexists(path):
        return {}
    try:
        header, *lines = path.read_text(encoding="ascii", errors="replace").split("\n")
    except OSError as error:
        raise EosError(f"Cannot read {path}: {error.strerror}.") from error
    if header != _HEADER:
        raise EosError(
            f"{path} does not start with {_HEADER!r}. Move it, or choose another output directory."
        )
    digests: dict[str, list[str]] = {}
    for match in filter(None, map(_ENTRY.fullmatch, lines)):
        digests.setdefault(match[2], []).append(match[1])
    return digests


class Manifest:
    """Lines of a SHA-256 digest and a relative name, as `sha256sum` writes them.

    A digest is appended before its file is renamed into place, and the name's earlier digests stay
    until `compact_entries`. Whenever the process is killed, the file on disk therefore matches a line.
    """

    def __init__(self, directory: Path, staging_path: Path) -> None:
        self.path = directory / MANIFEST_NAME
        self._staging_path = staging_path
        self.digests = read_manifest(directory)
        self._current_digests: dict[str, str] = {}  # of files known to be in place
        self._is_appendable = False  # a killed writer may have left a partial last line

    def owns_file(self, name: str) -> bool:
        """Whether `name` is a regular file with contents that were recorded under that name."""
        path = self.path.parent / name
        try:
            return (
                name in self.digests and _is_regular_file(path) and compute_digest(path) in self.digests[name]
            )
        except OSError:
            return False

    def append_digests(self, digests: Mapping[str, str]) -> None:
        """Durably record the digest of each file that is about to be put in place."""
        if not self._is_appendable:
            self._rewrite_file()
        self._is_appendable = False
        _write_durably(self.path, "a", "".join(f"{digest}  {name}\n" for name, digest in digests.items()))
        self._is_appendable = True
        for name, digest in digests.items():
            self.digests.setdefault(name, []).append(digest)

    def confirm_digest(self, name: str) -> None:
        """Note that the contents last appended for `name` are in place."""
        self._current_digests[name] = self.digests[name][-1]

    def remove_entry(self, name: str) -> None:
        """Treat `name` as never recorded."""
        self.digests.pop(name, None)
        self._current_digests.pop(name, None)

    def compact_entries(self) -> None:
        """Drop the lines of files that no longer exist, and of contents that were replaced."""
        self.digests = {
            name: [self._current_digests[name]] if name in self._current_digests else digests
            for name, digests in self.digests.items()
            if (self.path.parent / name).exists()
        }
        self._rewrite_file()

    def _rewrite_file(self) -> None:
        entries = (f"{digest}  {name}\n" for name, digests in self.digests.items() for digest in digests)
        with report_write_errors(self.path):
            self._staging_path.parent.mkdir(exist_ok=True)
            _write_durably(self._staging_path, "w", f"{_HEADER}\n{''.join(entries)}")
            self._staging_path.replace(self.path)


def _is_regular_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _write_durably(path: Path, mode: str, text: str) -> None:
    with report_write_errors(path), path.open(mode, encoding="ascii") as stream:
        stream.write(text)
        stream.flush()
        os.fsync(stream.fileno())
