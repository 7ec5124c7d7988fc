"""The registry of built-in materials. It reads only data files, so it imports neither torch nor Numba."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGE = Path(__file__).parents[1]
REGISTRY_FILE = _PACKAGE / "built_ins.toml"
METALS_FILE = _PACKAGE / "models" / "metals.json"
SOLIDS_FILE = _PACKAGE / "models" / "solids.toml"
METAL_TIER = "multiphase"
SOLID_TIER = "one-phase"
_METAL_VARIANTS = {"lead": ("lead-perturbed",)}  # these have the phases and ranges of their base


class BuiltIn(NamedTuple):
    """What is known of a built-in material without building its model.

    Attributes:
        name: Its SOURCE name.
        aliases: Other names of the same material.
        tier: "multiphase", "one-phase", "fluid" or "explosive".
        phases: The names of its pure phases.
        rho_range: In g/cm^3.
        temperature_range: In K.
        factory: "module:callable", which returns the model. That of a metal or a solid takes `name` first.
    """

    name: str
    aliases: tuple[str, ...]
    tier: str
    phases: tuple[str, ...]
    rho_range: tuple[float, float]
    temperature_range: tuple[float, float]
    factory: str


def read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def _iterate_entries(registry: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each name with an entry that has the keys of one in `REGISTRY_FILE`."""
    for name, metal in json.loads(METALS_FILE.read_bytes()).items():
        phases = [*metal["phases"], "vapour"]
        entry = metal | {"tier": METAL_TIER, "phases": phases, "factory": "eosplug.models.metals:load_metal"}
        for variant in (name, *_METAL_VARIANTS.get(name, ())):
            yield variant, entry
    for name, solid in read_toml(SOLIDS_FILE).items():
        factory = "eosplug.models.solids:load_solid"
        yield name, solid | {"tier": SOLID_TIER, "phases": ["single"], "factory": factory}
    yield from registry["materials"].items()


def _read_built_ins() -> dict[str, BuiltIn]:
    registry = read_toml(REGISTRY_FILE)
    return {
        name: BuiltIn(
            name,
            tuple(registry["aliases"].get(name, ())),
            entry["tier"],
            tuple(entry["phases"]),
            tuple(entry["rho"]),
            tuple(entry["temperature"]),
            entry["factory"],
        )
        for name, entry in _iterate_entries(registry)
    }


BUILT_INS = _read_built_ins()
ALIASES = {alias: built_in.name for built_in in BUILT_INS.values() for alias in built_in.aliases}
