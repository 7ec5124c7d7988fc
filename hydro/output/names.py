"""Representing arbitrary material, tracer and run names in formats that reserve some characters."""

from collections.abc import Callable, Iterable

from eosplug.labels import escape_unprintable


def escape_hdf5_name(name: str) -> str:
    """Return `name` as one component of an HDF5 path."""
    escaped = escape_unprintable(name).replace("/", "_")
    return escaped if escaped.strip(".") else f"_{escaped}"


def escape_csv_text(text: str) -> str:
    """Return `text`, with an apostrophe before it if a spreadsheet would take it for a formula."""
    escaped = escape_unprintable(text)
    return f"'{escaped}" if escaped.lstrip().startswith(("=", "+", "-", "@")) else escaped


def escape_uniquely(names: Iterable[str], escape: Callable[[str], str]) -> dict[str, str]:
    """Map each of `names` to a distinct escaped name. One that `escape` does not change maps to itself."""
    escaped_names = {name: escape(name) for name in names}
    used_names = {name for name, escaped in escaped_names.items() if name == escaped}
    for name, escaped in escaped_names.items():
        if name != escaped:
            while escaped_names[name] in used_names:
                escaped_names[name] += "_"
            used_names.add(escaped_names[name])
    return escaped_names
