"""The shapes of regions.

`compute_signed_distance(point)` is positive inside a shape and negative outside. Its magnitude is a lower
bound on the distance to the surface. A point is one array of coordinates per axis.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.state import Array
from hydro.case import validation
from hydro.case.mesh import AXES

Point = Sequence[Array]
MAX_MODES = 10_000  # of one shape


def compute_offsets(point: Point, center: Sequence[float]) -> tuple[list[Array], Array]:
    """Return the vector from `center` to `point`, and its length."""
    offset = [x - origin for x, origin in zip(point, center, strict=True)]
    return offset, np.sqrt(sum(x * x for x in offset))


@dataclass(frozen=True)
class Box:
    """An axis-aligned box.

    Args:
        lower: The smallest coordinate on each axis, in the case's length unit.
        upper: The largest coordinate on each axis.
    """

    lower: tuple[float, ...]
    upper: tuple[float, ...]

    def __post_init__(self) -> None:
        validation.set_frozen_fields(self, **validation.validate_corners(self.lower, self.upper))

    def validate_dimensions(self, dimension_count: int) -> None:
        validation.validate_axis_count("box.lower", self.lower, dimension_count)

    def compute_signed_distance(self, point: Point) -> Array:
        distances = (np.minimum(x - a, b - x) for x, a, b in zip(point, self.lower, self.upper, strict=True))
        return functools.reduce(np.minimum, distances)


@dataclass(frozen=True)
class Lobes:
    """An azimuthal mode, which adds amplitude cos(number θ + phase) to a radius. θ is from the x axis.

    Args:
        amplitude: The amplitude, in the case's length unit.
        number: The mode number, a positive integer.
        phase: The phase in degrees.
    """

    amplitude: float
    number: int
    phase: float = 0.0

    def __post_init__(self) -> None:
        validation.validate_number("amplitude", self.amplitude)
        validation.validate_integer("number", self.number)
        validation.validate_number("phase", self.phase)


@dataclass(frozen=True)
class Disc:
    """A disc or a sphere, with an optionally perturbed radius.

    Args:
        center: One coordinate per axis, in the case's length unit.
        radius: The mean radius, which must exceed the sum of the modes' amplitudes.
        modes: Azimuthal perturbations of the radius.
    """

    center: tuple[float, ...]
    radius: float
    modes: tuple[Lobes, ...] = ()

    def __post_init__(self) -> None:
        validation.set_frozen_fields(self, center=validation.validate_vector("center", self.center))
        validation.set_frozen_fields(
            self, modes=validation.parse_dataclass_list("modes", Lobes, self.modes, MAX_MODES)
        )
        validation.validate_number(
            "radius", self.radius, above=sum(abs(mode.amplitude) for mode in self.modes)
        )

    def validate_dimensions(self, dimension_count: int) -> None:
        validation.validate_axis_count("center", self.center, dimension_count)
        if self.modes and dimension_count == 1:
            raise EosError("`modes` need a mesh of two or three axes.")

    def compute_signed_distance(self, point: Point) -> Array:
        offset, radius = compute_offsets(point, self.center)
        if not self.modes:
            return self.radius - radius
        angle = np.arctan2(offset[1] if len(offset) == 2 else np.hypot(*offset[1:]), offset[0])
        perturbation = sum(m.amplitude * np.cos(m.number * angle + math.radians(m.phase)) for m in self.modes)
        min_radius = self.radius - sum(abs(mode.amplitude) for mode in self.modes)
        max_gradient = sum(abs(mode.amplitude) * mode.number for mode in self.modes) / min_radius
        return (self.radius + perturbation - radius) / math.hypot(1.0, max_gradient)


@dataclass(frozen=True)
class Shell:
    """An annulus or a spherical shell.

    Args:
        center: One coordinate per axis, in the case's length unit.
        inner: The inner radius.
        outer: The mean outer radius.
        modes: Azimuthal perturbations of the outer radius.
    """

    center: tuple[float, ...]
    inner: float
    outer: float
    modes: tuple[Lobes, ...] = ()

    def __post_init__(self) -> None:
        validation.validate_number(
            "outer", self.outer, above=validation.validate_number("inner", self.inner, above=0)
        )
        validation.set_frozen_fields(self, center=self._outer_disc.center, modes=self._outer_disc.modes)

    @functools.cached_property
    def _outer_disc(self) -> Disc:
        return Disc(self.center, self.outer, self.modes)

    def validate_dimensions(self, dimension_count: int) -> None:
        self._outer_disc.validate_dimensions(dimension_count)

    def compute_signed_distance(self, point: Point) -> Array:
        return np.minimum(
            self._outer_disc.compute_signed_distance(point),
            compute_offsets(point, self.center)[1] - self.inner,
        )


@dataclass(frozen=True)
class Ripple:
    """A planar mode, which displaces a `Surface` by amplitude cos(Σ 2π x / wavelength + phase).

    Args:
        amplitude: The amplitude, in the case's length unit.
        wavelength: One wavelength for each tangential axis. `inf` leaves that axis unperturbed.
        phase: The phase in degrees.
    """

    amplitude: float
    wavelength: float | Sequence[float]
    phase: float = 0.0

    def __post_init__(self) -> None:
        validation.validate_number("amplitude", self.amplitude)
        validation.validate_number("phase", self.phase)
        validation.set_frozen_fields(self, wavelength=validation.convert_to_tuple(self.wavelength))
        if any(
            length != math.inf and validation.validate_number("wavelength", length) == 0
            for length in validation.convert_to_tuple(self.wavelength)
        ):
            raise EosError("`wavelength` cannot be 0. Write inf for an unperturbed axis.")

    @property
    def wavenumbers(self) -> list[float]:
        return [2 * math.pi / length for length in validation.convert_to_tuple(self.wavelength)]

    def compute_displacement(self, tangential_coordinates: Point) -> Array:
        angle = sum(k * x for k, x in zip(self.wavenumbers, tangential_coordinates, strict=True))
        return self.amplitude * np.cos(angle + math.radians(self.phase))


@dataclass(frozen=True)
class Surface:
    """A half-space, bounded by an optionally perturbed plane.

    Args:
        position: The plane's coordinate on `axis`, in the case's length unit.
        axis: The plane's normal: "x", "y" or "z".
        side: "above" for the larger coordinates, or "below".
        modes: Perturbations of the plane.
    """

    position: float
    axis: str = "x"
    side: str = "above"
    modes: tuple[Ripple, ...] = ()

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self,
            position=validation.validate_number("position", self.position),
            axis=validation.validate_choice("axis", self.axis, AXES),
            side=validation.validate_choice("side", self.side, ("above", "below")),
            modes=validation.parse_dataclass_list("modes", Ripple, self.modes, MAX_MODES),
        )

    def validate_dimensions(self, dimension_count: int) -> None:
        validation.validate_choice("axis", self.axis, AXES[:dimension_count])
        if any(
            len(validation.convert_to_tuple(mode.wavelength)) != dimension_count - 1 for mode in self.modes
        ):
            raise EosError(
                f"`wavelength` needs one entry for each axis along the surface: {dimension_count - 1} here."
            )

    def compute_signed_distance(self, point: Point) -> Array:
        tangential_coordinates = list(point)
        height = tangential_coordinates.pop(AXES.index(self.axis)) - self.position
        height = height - sum(mode.compute_displacement(tangential_coordinates) for mode in self.modes)
        max_gradient = sum(abs(mode.amplitude) * math.hypot(*mode.wavenumbers) for mode in self.modes)
        return (height if self.side == "above" else -height) / math.hypot(1.0, max_gradient)


Shape = Box | Disc | Shell | Surface
SHAPES: dict[str, type[Shape]] = {"box": Box, "disc": Disc, "shell": Shell, "surface": Surface}
