"""The uniform mesh of a case."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.state import Array
from hydro.case import validation

AXES = ("x", "y", "z")
BOUNDARIES = ("outflow", "wall", "periodic")
# geometry: (numbers of axes allowed, power of the radius in a face's area)
GEOMETRIES = {
    "planar": ((1, 2, 3), 0),
    "cylindrical": ((1,), 1),
    "spherical": ((1,), 2),
    "axisymmetric": ((2,), 1),
}
MAX_AXIS_CELLS = 1_000_000_000
Block = tuple[slice, ...]  # a range of cells on each axis, with start and stop given


@dataclass(frozen=True)
class Mesh:
    """A uniform mesh. In curvilinear geometries the first axis is the radius.

    Args:
        cells: The cell count on each of one to three axes.
        lower: The smallest coordinate on each axis, in the case's length unit.
        upper: The largest coordinate on each axis.
        boundary: "outflow", "wall" or "periodic": one for all sides, one per axis, one per side, or a
            mapping with the keys `x`, `x_lower`, `x_upper`, `y` and so on. It is stored as a
            (lower, upper) pair per axis. The side at radius 0 is always a wall.
        geometry: "planar", "cylindrical" or "spherical" (1D), or "axisymmetric" (2D).
    """

    cells: tuple[int, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    boundary: str | Sequence[str | Sequence[str]] | Mapping[str, str] = "outflow"
    geometry: str = "planar"

    def __post_init__(self) -> None:
        cells = tuple(
            validation.validate_integer("cells", entry, at_most=MAX_AXIS_CELLS)
            for entry in validation.convert_to_tuple(self.cells)
        )
        geometry = validation.validate_choice("geometry", self.geometry, GEOMETRIES)
        validation.set_frozen_fields(
            self, cells=cells, geometry=geometry, **validation.validate_corners(self.lower, self.upper)
        )
        allowed_counts = GEOMETRIES[geometry][0]
        if self.dimension_count not in allowed_counts:
            counts = " or ".join(map(str, allowed_counts))
            raise EosError(
                f"In {geometry} geometry `cells` has {counts} entries, not {self.dimension_count}."
            )
        validation.validate_axis_count("lower", self.lower, self.dimension_count)
        if not all(0 < width < math.inf for width in self.spacing):
            raise EosError(f"`lower`, `upper` and `cells` give the cell widths {list(self.spacing)}.")
        if self.radial_power and self.lower[0] < 0:
            raise EosError("The first axis is the radius, so `lower` cannot be negative there.")
        validation.set_frozen_fields(self, boundary=self._parse_boundary())

    @property
    def boundary_pairs(self) -> tuple[tuple[str, str], ...]:
        """The (lower, upper) boundary condition of each axis, which is how `boundary` is stored."""
        return cast("tuple[tuple[str, str], ...]", self.boundary)

    def _parse_boundary(self) -> tuple[tuple[str, str], ...]:
        sides = [
            validation.validate_choice("boundary", side, BOUNDARIES)
            for side in _expand_boundary(self.boundary, self.dimension_count)
        ]
        if self.radial_power and "periodic" in sides[:2]:
            raise EosError("The radius cannot have a periodic `boundary`.")
        if self.radial_power and self.lower[0] == 0:
            sides[0] = "wall"
        pairs = tuple(zip(sides[::2], sides[1::2], strict=True))
        if any(pair.count("periodic") == 1 for pair in pairs):
            raise EosError("A periodic `boundary` must be periodic on both sides of its axis.")
        return pairs

    @property
    def dimension_count(self) -> int:
        return len(self.cells)

    @property
    def radial_power(self) -> int:
        """A face normal to the first axis has an area proportional to x to this power."""
        return GEOMETRIES[self.geometry][1]

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple((b - a) / n for a, b, n in zip(self.lower, self.upper, self.cells, strict=True))

    @property
    def full_block(self) -> Block:
        return tuple(slice(0, n) for n in self.cells)

    def validate_position(self, position: tuple[float, ...]) -> None:
        """Raise unless `position` is a point in the mesh or on its boundary."""
        validation.validate_axis_count("position", position, self.dimension_count)
        if not all(low <= x <= high for low, x, high in zip(self.lower, position, self.upper, strict=True)):
            raise EosError(f"`position` {list(position)} is outside the mesh.")

    def compute_centers(self, block: Block | None = None) -> tuple[Array, ...]:
        """Return the cell centres on each axis of `block`, by default the full mesh."""
        return tuple(
            low + (np.arange(index_range.start, index_range.stop) + 0.5) * width
            for low, width, index_range in zip(
                self.lower, self.spacing, block or self.full_block, strict=True
            )
        )

    def compute_volumes(self, block: Block | None = None) -> Array:
        """Return the cell volumes over the full angle, in a shape that broadcasts to a field."""
        radius = self.compute_centers(block)[0]
        width = self.spacing[0]
        power = self.radial_power
        mean_area = (np.ones_like(radius), 2 * np.pi * radius, 4 * np.pi * (radius**2 + width**2 / 12))[power]
        return (mean_area * math.prod(self.spacing)).reshape(-1, *[1] * (self.dimension_count - 1))


def _expand_boundary(boundary: Any, dimension_count: int) -> list[Any]:
    """Return any accepted form of `boundary` as a list: x lower, x upper, y lower, ..."""
    if isinstance(boundary, Mapping):
        names = [f"{axis}_{end}" for axis in AXES[:dimension_count] for end in ("lower", "upper")]
        specified = {
            validation.validate_choice("side", key, [*AXES[:dimension_count], *names]): condition
            for key, condition in boundary.items()
        }
        return [specified.get(name, specified.get(name[0], "outflow")) for name in names]
    entries = validation.convert_to_tuple(boundary)
    if len(entries) == 1:
        entries *= dimension_count
    if len(entries) == dimension_count:
        entries = tuple(
            side for entry in entries for side in _expand_to_pair(validation.convert_to_tuple(entry))
        )
    if len(entries) != 2 * dimension_count:
        raise EosError(
            f"`boundary` needs one entry, one per axis ({dimension_count}) "
            f"or one per side ({2 * dimension_count})."
        )
    return list(entries)


def _expand_to_pair(conditions: tuple[Any, ...]) -> tuple[Any, ...]:
    return conditions * 2 if len(conditions) == 1 else conditions
