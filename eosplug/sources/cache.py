"""The on-disk cache of tables built from models and from other codes' files."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import platformdirs

from eosplug.core.errors import EosError
from eosplug.core.version import IMPORT_TIME
from eosplug.table.eos import Eos

MAX_BYTES = 2**31  # above this total size, the oldest tables are evicted
_TABLE_PATTERN = f"table-{'[0-9a-f]' * 32}.eos"  # the directory may hold a user's tables too
_PACKAGE = Path(__file__).parents[1]
_PACKAGE_SUFFIXES = (".py", ".pyi", ".json", ".toml", ".npz")
_LIBRARIES = ("chardet", "numba", "numpy", "openpyxl", "periodictable", "scipy", "torch")


def get_cache_directory() -> Path:
    return Path(os.environ.get("EOSPLUG_CACHE") or platformdirs.user_cache_path("eosplug"))


def load_or_build_table(
    build: Callable[[], Eos],
    label: str,
    input_paths: Sequence[Path] = (),
    is_storable: Callable[[], bool] = lambda: True,
) -> Eos:
    """Return `build()`, cached until `label`, a file in `input_paths`, the package or a library changes.

    `is_storable` is called after the build, and returns False if the table has any other dependency.
    """
    key = _compute_key(label, input_paths)
    if key is None:
        return build()
    path = _get_table_path(key)
    with contextlib.suppress(EosError):  # absent or corrupt: build it again
        return Eos.read(path)
    eos = build()
    with contextlib.suppress(EosError, OSError):  # a full or read-only cache only costs time
        if is_storable() and _compute_key(label, input_paths) == key:
            eos.save(path)
            _evict_oldest_tables()
    return eos


def find_missing_labels(labels: Iterable[str]) -> list[str]:
    """Return those of `labels`, which have no input files, whose tables can be cached and are not."""
    digest = _compute_package_digest()
    return [label for label in labels if digest and not _get_table_path(_hash_inputs(digest, label)).exists()]


def _get_table_path(key: str) -> Path:
    return get_cache_directory() / f"table-{key}.eos"


def _compute_key(label: str, input_paths: Sequence[Path]) -> str | None:
    """Return the hash of a table's dependencies, or None if the package was edited after its import."""
    digest = _compute_package_digest()
    return _hash_inputs(digest, label, input_paths) if digest else None


def _compute_package_digest() -> bytes | None:
    paths = sorted(path for path in _PACKAGE.rglob("*") if path.suffix in _PACKAGE_SUFFIXES)
    now = time.time()
    if any(IMPORT_TIME < path.stat().st_mtime <= now for path in paths):
        return None
    return hashlib.sha256(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in paths)).digest()


def _hash_inputs(package_digest: bytes, label: str, input_paths: Sequence[Path] = ()) -> str:
    key = hashlib.sha256(package_digest + repr((label, _get_library_versions())).encode())
    for path in input_paths:
        with path.open("rb") as stream:
            key.update(hashlib.file_digest(stream, "sha256").digest())
    return key.hexdigest()[:32]


@functools.cache
def _get_library_versions() -> list[str]:
    """Read the versions from package metadata, so that a cache hit imports none of `_LIBRARIES`."""
    return [
        distribution.version
        for name in _LIBRARIES
        for distribution in importlib.metadata.distributions(name=name)
    ]


def _evict_oldest_tables() -> None:
    total_bytes = 0
    for path in sorted(get_cache_directory().glob(_TABLE_PATTERN), key=os.path.getmtime, reverse=True):
        total_bytes += path.stat().st_size
        if total_bytes > MAX_BYTES:
            path.unlink()
