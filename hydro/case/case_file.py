"""Reading a case from TOML."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from eosplug.core.atomic_write import PathLike
from eosplug.core.catalog import is_spec
from eosplug.core.errors import EosError
from hydro.case import validation
from hydro.case.definition import Case

MAX_FILE_BYTES = 50_000_000
_QUOTED_LENGTH = 120  # characters of a line in a message
_TOP_LEVEL_KEYS = ("end_time", "title", "units", "cfl", "gravity", "bonded")
# The usual causes of a syntax error, by a pattern of its line.
_SYNTAX_HINTS = {
    r"[“”‘’„]": 'Use straight quotes (").',
    r"[−–—]": "Use the ASCII minus sign (-).",
    r"[^\S \t\r]": "Replace the no-break space with an ordinary one.",
    r"\\": "Write a path with /, or in single quotes.",
    r"=\s*-?\d+,\d": "Use a decimal point.",
    r"(?<![\w.])\.\d|\d\.(?!\d)|\d[dD][-+]?\d": "Write numbers as 0.5, 1.0 or 1e-4.",
    r"=\s*(?:True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*\[?\s*[^\W\d]": "Put text in quotes.",
    r"=\s*[-\d.e]+ *[^\W\de]": "Write a number with no unit. The case's `units` apply.",
    r"^\s*\[\s*(?:regions|tracers)\s*\]": "Head each one with double brackets, as in [[regions]].",
}


def read_case(path: PathLike) -> Case:
    """Read a case from a TOML file.

    Args:
        path: The case file. Paths within it are relative to its directory.

    Returns:
        The validated case. Its equations of state are not loaded yet.

    Raises:
        EosError: If the file is unreadable, is not valid TOML, or has an invalid key or value.
    """
    file = Path(path)
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise EosError(f"{file} is over {MAX_FILE_BYTES // 10**6} MB, too large for a case file.")
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise EosError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise EosError(f"{file} is not UTF-8 text. Save the case file as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise EosError(f"{file} is not valid TOML: {error}.{_explain_syntax_error(error)}") from error
    except (RecursionError, ValueError) as error:  # from deep nesting, or an integer of thousands of digits
        raise EosError(f"Cannot read {file}: {error}.") from error
    _reject_misplaced_keys(file, table)
    case = validation.parse_dataclass(str(file), Case, {"title": file.stem} | table)
    materials = {
        name: replace(material, eos=_resolve_eos_path(file, material.eos))
        for name, material in case.materials.items()
    }
    return replace(case, materials=materials)


def _explain_syntax_error(error: tomllib.TOMLDecodeError) -> str:
    """Return sentences that quote the line of `error` and give its likely cause."""
    line = error.doc.split("\n")[error.lineno - 1]
    start = max(error.colno - _QUOTED_LENGTH // 2, 0) if len(line) > _QUOTED_LENGTH else 0
    line = line[start : start + _QUOTED_LENGTH]
    hints = (hint for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line.partition("#")[0]))
    return f" The line has {line.strip()!r}. {next(hints, '')}".rstrip() if line.strip() else ""


def _reject_misplaced_keys(file: Path, table: dict[str, Any]) -> None:
    """In TOML, a key belongs to the last table heading above it."""
    for name, section in table.items():
        is_named = name == "materials" and isinstance(section, dict)
        for entry in section.values() if is_named else validation.convert_to_tuple(section):
            for key in _TOP_LEVEL_KEYS if isinstance(entry, dict) else ():
                if key in entry:
                    raise EosError(f"{file}: `{key}` is in `{name}`. Move it above the first [heading].")


def _resolve_eos_path(file: Path, eos: Any) -> Any:
    """Return `eos` with its path, if any, resolved against the directory of `file`."""
    if isinstance(eos, Mapping):
        return {**eos, "source": _resolve_eos_path(file, eos["source"])} if "source" in eos else eos
    path = file.parent / os.path.expanduser(eos)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    with validation.prefix_errors(file):
        is_path = not is_spec(eos) and (path.suffix or len(Path(eos).parts) > 1 or "#" in eos)
    return str(path.absolute()) if is_path or path.is_file() else eos
