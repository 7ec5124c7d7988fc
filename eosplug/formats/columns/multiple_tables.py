"""Detect files that hold more than one table or material, which must not be merged."""

import functools
import re
from collections.abc import Collection

import periodictable

from eosplug.formats.columns.headers import parse_heading
from eosplug.formats.quantities import tokenize_label

_MATERIAL_HEADINGS = frozenset(
    {"material", "materials", "mat", "element", "substance", "compound", "metal", "alloy", "mineral"}
    | {"fluid", "species", "formula", "composition"}
)
# Columns of the apparatus, which may name several materials in a table of one.
_APPARATUS_WORDS = re.compile(
    r"flyer|impact|driver|standard|window|buffer|anvil|projectile|medium|gauge|marker|plate|ref|cal|gasket"
)
_OTHER_MATERIALS = "aluminium steel brass quartz water pmma sapphire granite basalt ice diamond graphite lif"
_ASSIGNMENT = re.compile(r"([^\s,;=:]+(?: [(\[][^)\]]*[)\]])?)\s*[=:]\s*[-+.]?\d")


@functools.cache
def _get_material_names() -> frozenset[str]:
    """Lower-case names of materials, and the two-letter symbols of the elements."""
    elements = list(periodictable.elements)
    symbols = {element.symbol for element in elements if len(element.symbol) == 2} - {"No", "In", "As", "At"}
    return frozenset({element.name for element in elements} | symbols | set(_OTHER_MATERIALS.split()))


def _find_material(label: str) -> str | None:
    """Return the material that `label` starts with."""
    match = re.match(r"\W*(?:(?i:sample|target)\W+)?([^\W\d_]+)", label)
    names = (match[1], match[1].lower()) if match else ()
    return next((name for name in names if name in _get_material_names()), None)


def starts_block(comment: str, quantities: Collection[str]) -> bool:
    """Whether a comment between rows names a material, or sets a quantity that is not among `quantities`."""
    if _find_material(comment) or re.match(r"\W*material\b", comment, re.IGNORECASE):
        return True
    readings = (parse_heading(name) for name in _ASSIGNMENT.findall(comment))
    return any(each and all(reading.quantity not in quantities for reading in each) for each in readings)


def find_second_material(heading: str, cells: list[str]) -> tuple[int, int] | None:
    """If the column names several materials, return the indices of the first cells of two of them."""
    words = tokenize_label(heading)
    if _APPARATUS_WORDS.search(" ".join(words)):
        return None
    if _MATERIAL_HEADINGS.isdisjoint(words) or "is" in words:
        if not set(words) <= {"sample", "target", "specimen", "name", "type", "label", "shot", "id"}:
            return None
        names = [_find_material(cell) or "" for cell in cells]
    else:
        names = [cell.lower() for cell in cells]
    first_indices = list({name: index for index, name in reversed(list(enumerate(names))) if name}.values())
    first_indices.sort()
    return (first_indices[0], first_indices[1]) if len(first_indices) > 1 else None
