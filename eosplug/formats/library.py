"""Selection of one material from a file that holds several."""

from collections.abc import Mapping
from pathlib import Path

from eosplug.core.errors import EosError

_MAX_LISTED = 30  # materials in an error message


def select_material_id(path: Path, names: Mapping[int, str], material: int | str | None) -> int:
    """Return the id in `names` that matches `material`, an id or a name. None selects the only one."""
    requested = str(material).strip().lower()
    matches = [
        key for key, name in names.items() if material is None or requested in (str(key), name.lower())
    ]
    if len(matches) == 1:
        return matches[0]
    listing = ", ".join(
        f"{key} ({name})" if name else str(key) for key, name in list(names.items())[:_MAX_LISTED]
    )
    listing += f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    problem = f"has {len(matches)} matching materials" if matches else f"has no material {material!r}"
    problem = f"holds {len(names)} materials" if material is None else problem
    raise EosError(
        f"{path} {problem}. Choose one by its id, as in {path.name}#{next(iter(names))}: {listing}."
    )
