"""From the records of one SESAME material to a `Grid`, for the text and binary layouts alike."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid, PhaseBoundary
from eosplug.core.state import Array
from eosplug.formats.assemble import drop_degenerate_nodes, log_messages
from eosplug.formats.sesame_boundaries import BOUNDARY_TABLES, parse_boundaries
from eosplug.formats.sesame_records import CONSTANTS, MAXWELL, TOTAL, GridRecord

_NAME = re.compile(r"material[.:]?\s*([^/(]+)", re.IGNORECASE)
_MAX_NAME_LENGTH = 80


def parse_material_name(comment: str) -> str:
    """Return the name in the text of record 101, or "" if it has none."""
    match = _NAME.search(comment)
    return " ".join(match[1].split())[:_MAX_NAME_LENGTH] if match else ""


def build_material_grid(
    path: Path,
    material_id: int,
    name: str,
    layout: str,
    locations: Mapping[int, str],
    read_words: Callable[[int], Array],
) -> Grid:
    """Read records 201, 301 (or 311) and, where they are well-formed, 401, 411 and 412.

    `locations` maps the id of each of the material's records to its location for error messages.
    `read_words` returns the numbers of the record with a given id.
    """
    table = next((table for table in (TOTAL, MAXWELL) if table in locations), None)
    if table is None:
        raise EosError(
            f"{list(locations.values())[-1]}: material {material_id} ends with records {list(locations)} "
            "and no equation of state (301). The file is truncated or holds other data."
        )
    record = GridRecord.from_words(read_words(table), locations[table])
    record_201 = read_words(CONSTANTS) if CONSTANTS in locations else np.empty(0)
    grid = drop_degenerate_nodes(
        record.to_grid(name or f"SESAME {material_id}", layout, record_201), locations[table]
    )
    boundaries: list[PhaseBoundary] = []
    messages = []
    for table in filter(locations.__contains__, BOUNDARY_TABLES):
        try:
            boundaries += parse_boundaries(table, read_words(table), locations[table])
        except EosError as error:
            messages.append(f"skipped record {table} at {str(error).removeprefix(f'{path}, ')}")
    return log_messages(dataclasses.replace(grid, boundaries=tuple(boundaries)), path, messages)
