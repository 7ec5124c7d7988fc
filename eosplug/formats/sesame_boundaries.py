"""SESAME's phase boundaries: the vapour dome (401), the solidus (411) and the liquidus (412)."""

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.grid import PhaseBoundary
from eosplug.core.state import Array
from eosplug.formats.sesame_records import LIQUIDUS, SOLIDUS, VAPOUR_DOME, GridRecord, parse_sizes

BOUNDARY_TABLES = (VAPOUR_DOME, SOLIDUS, LIQUIDUS)
_MELT_CURVE_NAMES = {SOLIDUS: "solidus", LIQUIDUS: "liquidus"}


def parse_boundaries(table: int, words: Array, location: str) -> list[PhaseBoundary]:
    """Return the curves in record `table`, in file order, without the points at zero density or temperature.

    Raises an EosError that starts with `location` if `words` are malformed.
    """
    if table == VAPOUR_DOME:
        boundaries = _parse_vapour_dome(words, location)
    else:
        boundaries = [_parse_melt_curve(_MELT_CURVE_NAMES[table], words, location)]
    return [_drop_degenerate_points(boundary, location) for boundary in boundaries]


def _parse_vapour_dome(words: Array, location: str) -> list[PhaseBoundary]:
    (point_count,) = parse_sizes(words, 1, location)
    if len(words) - 1 not in (6 * point_count, 8 * point_count):  # the two free energies are optional
        raise EosError(f"{location}: {len(words)} words do not make 6 or 8 arrays of {point_count} points.")
    arrays = words[1:].reshape(-1, point_count)
    pressure, temperature, rho_vapour, rho_liquid, energy_vapour, energy_liquid = arrays[:6]
    return [
        PhaseBoundary("saturated vapour", rho_vapour, temperature, pressure, energy_vapour),
        PhaseBoundary("saturated liquid", rho_liquid, temperature, pressure, energy_liquid),
    ]


def _parse_melt_curve(name: str, words: Array, location: str) -> PhaseBoundary:
    record = GridRecord.from_words(words, location)
    if len(record.temperature) != 1 or len(record.arrays) < 3:
        raise EosError(
            f"{location}: expected arrays of T, P and U over one placeholder temperature, found "
            f"{len(record.arrays)} arrays over {len(record.temperature)}."
        )
    temperature, pressure, energy = record.arrays[:3, :, 0]
    return PhaseBoundary(name, record.rho, temperature, pressure, energy)


def _drop_degenerate_points(boundary: PhaseBoundary, location: str) -> PhaseBoundary:
    arrays = np.array(boundary[1:])
    if not np.isfinite(arrays).all():
        raise EosError(f"{location}: the {boundary.name} curve has values that are not finite.")
    is_positive = (boundary.rho > 0) & (boundary.temperature > 0)
    if np.count_nonzero(is_positive) < 2:
        raise EosError(
            f"{location}: the {boundary.name} curve has fewer than 2 points with rho > 0 and T > 0."
        )
    return PhaseBoundary(boundary.name, *arrays[:, is_positive])
