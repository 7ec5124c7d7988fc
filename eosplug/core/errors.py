"""The exception for invalid input."""

import difflib
from collections.abc import Iterable


class EosError(Exception):
    """Invalid input. The message gives the cause, its location and, if possible, a hint."""


def make_unknown_name_error(category: str, name: object, choices: Iterable[str]) -> EosError:
    """Return the error for an unknown `name`, which suggests the closest match in `choices`."""
    valid_names = list(choices)
    close_matches = difflib.get_close_matches(str(name).lower(), valid_names, n=1)
    hint = f" Did you mean {close_matches[0]!r}?" if close_matches else ""
    return EosError(f"Unknown {category} {name!r}.{hint} Choose from: {', '.join(valid_names)}.")
