"""The dataclasses that define a case. Their fields are the keys of a case file, and accept dicts."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.state import Array
from eosplug.core.units import get_unit_system
from hydro.case import validation
from hydro.case.burn import Burn
from hydro.case.materials import NAMED_STRENGTHS, EosSource, Material
from hydro.case.mesh import AXES, Mesh
from hydro.case.shapes import SHAPES, Box, Disc, Point, Shape, Shell, Surface, compute_offsets
from hydro.case.time_units import LENGTH_AND_TIME

if TYPE_CHECKING:
    from eosplug.core.closure import Closure

StateValue = float | Callable[..., Any] | None  # a constant, or a function of the coordinates
STATE_KEYS = ("rho", "energy", "pressure", "temperature", "entropy")
FIELDS = (
    "rho", "energy", "pressure", "temperature", "sound_speed", "velocity", "volume_fraction",
    "plastic_strain", "stress", "entropy", "melt_fraction", "vapour_fraction", "peak_pressure", "distension",
)  # fmt: skip
MAX_FRAMES = 9999
MAX_MATERIALS = 1000
MAX_REGIONS = 100_000
MAX_TRACERS = 100_000


@dataclass(frozen=True)
class Radial:
    """An outward velocity of magnitude speed (r / radius)^power.

    Args:
        speed: The velocity at r = `radius`, in the case's velocity unit. Negative is inward.
        center: The point r = 0. Defaults to the centre of the region's shape, or else the origin.
        radius: The reference radius, in the case's length unit.
        power: The exponent of r.
    """

    speed: float
    center: tuple[float, ...] | None = None
    radius: float = 1.0
    power: float = 0.0

    def __post_init__(self) -> None:
        validation.validate_number("speed", self.speed)
        validation.validate_number("radius", self.radius, above=0)
        validation.validate_number("power", self.power)
        if self.center is not None:
            validation.set_frozen_fields(self, center=validation.validate_vector("center", self.center))


@dataclass(frozen=True)
class Region:
    """The initial state of one material, within at most one shape. Values are in the case's units.

    The state is `pressure` and `temperature`, or `rho` and one other variable. Each of these, and
    `velocity`, may be a function of the coordinates, such as `lambda x, y: 1 + 0.1 * np.sin(x)`.
    A vacuum has no state, and an explosive takes that of its `burn`.

    Args:
        material: A key of `Case.materials`.
        rho: The density.
        energy: The specific internal energy.
        pressure: The pressure.
        temperature: The temperature.
        entropy: The specific entropy.
        velocity: One component per axis. Defaults to zero.
        radial_velocity: An outward speed or a `Radial`, which is added to `velocity`.
        box: The shape, as a `Box`. A region with no shape covers the mesh.
        disc: The shape, as a `Disc`.
        shell: The shape, as a `Shell`.
        surface: The shape, as a `Surface`.
    """

    material: str
    rho: StateValue = None
    energy: StateValue = None
    pressure: StateValue = None
    temperature: StateValue = None
    entropy: StateValue = None
    velocity: Sequence[float] | Callable[..., Sequence[Array | float]] | None = None
    radial_velocity: float | Radial | Mapping[str, float | Sequence[float]] | None = None
    box: Box | None = None
    disc: Disc | None = None
    shell: Shell | None = None
    surface: Surface | None = None

    def __post_init__(self) -> None:
        if self.state:
            self.require_state()
        for key, value in self.state.items():
            if not callable(value):
                validation.validate_number(key, value, above=0 if key in ("rho", "temperature") else -np.inf)
        shapes = [key for key in SHAPES if getattr(self, key) is not None]
        if len(shapes) > 1:
            raise EosError(f"A region has one shape, not {' and '.join(shapes)}. Use one region for each.")
        validation.set_frozen_fields(
            self, **{key: validation.parse_dataclass(key, SHAPES[key], getattr(self, key)) for key in shapes}
        )
        if self.velocity is not None and not callable(self.velocity):
            validation.set_frozen_fields(self, velocity=validation.validate_vector("velocity", self.velocity))
        if isinstance(self.radial_velocity, Mapping | Radial):
            validation.set_frozen_fields(
                self,
                radial_velocity=validation.parse_dataclass("radial_velocity", Radial, self.radial_velocity),
            )
        elif self.radial_velocity is not None:
            validation.set_frozen_fields(
                self,
                radial_velocity=Radial(validation.validate_number("radial_velocity", self.radial_velocity)),
            )

    @property
    def state(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in STATE_KEYS if getattr(self, key) is not None}

    @property
    def shape(self) -> Shape | None:
        return self.box or self.disc or self.shell or self.surface

    def require_state(self) -> None:
        """Raise unless the region's variables define a thermodynamic state."""
        if len(self.state) != 2 or not ("rho" in self.state or {*self.state} == {"pressure", "temperature"}):
            raise EosError(
                "Give `pressure` and `temperature`, or `rho` and one of `energy`, `pressure`, `temperature` "
                f"and `entropy`. Found: {', '.join(self.state) or 'none'}."
            )

    def validate_dimensions(self, dimension_count: int) -> None:
        if self.shape:
            self.shape.validate_dimensions(dimension_count)
        if isinstance(self.velocity, tuple):
            validation.validate_axis_count("velocity", self.velocity, dimension_count)
        if isinstance(self.radial_velocity, Radial) and self.radial_velocity.center:
            validation.validate_axis_count(
                "radial_velocity.center", self.radial_velocity.center, dimension_count
            )

    def compute_velocity(self, point: Point) -> Array:
        """Return the velocity [axis, n] at n points: the sum of `velocity` and `radial_velocity`."""
        velocity = np.zeros((len(point), len(point[0])))
        if self.velocity is not None:
            components = self.velocity(*point) if callable(self.velocity) else self.velocity
            components = validation.convert_to_tuple(components)
            validation.validate_axis_count("velocity", components, len(point))
            for axis, component in enumerate(components):
                velocity[axis] = validation.validate_profile("velocity", component, len(point[0]))
        if isinstance(radial := self.radial_velocity, Radial):
            offset, radius = compute_offsets(
                point, radial.center or getattr(self.shape, "center", [0.0] * len(point))
            )
            radius[radius == 0] = radial.radius  # the centre has no direction, and stays at rest
            velocity += radial.speed * (radius / radial.radius) ** radial.power * np.array(offset) / radius
        return velocity


@dataclass(frozen=True)
class Tracer:
    """A Lagrangian point that moves with its initial material and records that material's state.

    Args:
        position: The initial coordinate on each axis, in the case's length unit.
        name: A unique name. Defaults to the tracer's number, counted from 1.
    """

    position: tuple[float, ...]
    name: str = ""

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self,
            position=validation.validate_vector("position", self.position),
            name=validation.validate_text("name", self.name),
        )


@dataclass(frozen=True)
class Growth:
    """Enables interface diagnostics at each frame: amplitude, growth rate and mixing width.

    Args:
        between: The names of the two materials.
        axis: The normal of the unperturbed interface: "x", "y" or "z".
    """

    between: tuple[str, ...]
    axis: str = "x"

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self,
            between=validation.convert_to_tuple(self.between),
            axis=validation.validate_choice("axis", self.axis, AXES),
        )
        if len(self.between) != 2 or self.between[0] == self.between[1]:
            raise EosError(f"`between` needs the names of two different materials, not {list(self.between)}.")


@dataclass(frozen=True)
class Output:
    """The output schedule of a run.

    Args:
        frames: The number of snapshots after the initial one, evenly spaced in simulated time.
        tracer_samples: The maximum number of samples per tracer, which otherwise records every step.
        checkpoint_seconds: The wall time between checkpoints. By default they take 2% of the wall time.
        animation: Whether to write density.gif.
        fields: The fields that snapshots hold. `rho` is always included.
        figures: Whether a 1D run draws its x-t diagram and its tracers' velocity histories.
    """

    frames: int = 20
    tracer_samples: int = 2000
    checkpoint_seconds: float | None = None
    animation: bool = True
    fields: tuple[str, ...] = FIELDS
    figures: bool = True

    def __post_init__(self) -> None:
        frame_count = validation.validate_integer("frames", self.frames, at_most=MAX_FRAMES)
        validation.set_frozen_fields(self, frames=frame_count)
        requested = {
            "rho",
            *(
                validation.validate_choice("field", name, FIELDS)
                for name in validation.convert_to_tuple(self.fields)
            ),
        }
        validation.set_frozen_fields(self, fields=tuple(name for name in FIELDS if name in requested))
        validation.validate_integer("tracer_samples", self.tracer_samples)
        if self.checkpoint_seconds is not None:
            validation.validate_number("checkpoint_seconds", self.checkpoint_seconds, at_least=0)
        for key in ("animation", "figures"):
            validation.validate_boolean(key, getattr(self, key))


@dataclass(frozen=True)
class Case:
    """A complete problem definition.

    Args:
        end_time: The final simulated time, in the time unit of `units`.
        mesh: The mesh and its boundary conditions.
        materials: The materials by name.
        regions: The initial conditions. Later regions overwrite earlier ones.
        tracers: The Lagrangian tracers.
        title: A title for the progress bar and the output files.
        units: "sesame" (mm, µs, g/cm³, GPa, MJ/kg, K), "si", "cgs" or "reduced".
        cfl: The Courant number, in (0, 1].
        growth: The interface to measure, if any.
        output: The output schedule.
        bonded: Pairs of materials whose interface carries tension. All other pairs part under it.
        gravity: A uniform acceleration, with one component per axis, in length per time squared.

    Raises:
        EosError: If a value is invalid. The message gives its key.
    """

    end_time: float
    mesh: Mesh
    materials: Mapping[str, Material]
    regions: tuple[Region, ...]
    tracers: tuple[Tracer, ...] = ()
    title: str = ""
    units: str = "sesame"
    cfl: float = 0.9
    growth: Growth | None = None
    output: Output = field(default_factory=Output)
    bonded: Sequence[Sequence[str]] = ()
    gravity: Sequence[float] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.materials, Mapping) or not self.materials:
            raise EosError("`materials` needs at least one named table, such as [materials.target].")
        validation.validate_count("[materials]", len(self.materials), MAX_MATERIALS)
        tracers = validation.parse_dataclass_list("[[tracers]]", Tracer, self.tracers, MAX_TRACERS)
        validation.set_frozen_fields(
            self,
            end_time=validation.validate_number("end_time", self.end_time, above=0),
            title=validation.validate_text("title", self.title),
            units=get_unit_system(self.units).name,
            mesh=validation.parse_dataclass("[mesh]", Mesh, self.mesh),
            materials={name: self._parse_material(name, value) for name, value in self.materials.items()},
            regions=validation.parse_dataclass_list("[[regions]]", Region, self.regions, MAX_REGIONS),
            tracers=tuple(
                tracer if tracer.name else replace(tracer, name=str(i)) for i, tracer in enumerate(tracers, 1)
            ),
            growth=None
            if self.growth is None
            else validation.parse_dataclass("[growth]", Growth, self.growth),
            output=validation.parse_dataclass("[output]", Output, self.output),
        )
        if validation.validate_number("cfl", self.cfl, above=0) > 1:
            raise EosError(f"`cfl` must be at most 1, not {self.cfl}.")
        self._validate_vacuum()
        self._validate_bonds()
        self._validate_gravity()
        self._validate_regions()
        self._validate_tracers()
        if self.growth:
            with validation.prefix_errors("[growth]"):
                validation.validate_choice("axis", self.growth.axis, AXES[: self.mesh.dimension_count])
                for name in self.growth.between:
                    self.get_material_index(name)

    def _parse_material(self, name: str, value: Any) -> Material:
        if not isinstance(name, str) or not name:
            raise EosError(f"A material's name must be text of one or more characters, not {name!r}.")
        material = validation.parse_dataclass(f"[materials.{name}]", Material, value)
        if isinstance(material.strength, str):
            strength = NAMED_STRENGTHS[material.strength].convert_units(get_unit_system(self.units))
            return replace(material, strength=strength)
        return material

    def _validate_vacuum(self) -> None:
        names = [name for name, material in self.materials.items() if material.is_vacuum]
        if len(names) > 1:
            raise EosError(f"A case has at most one vacuum, not {' and '.join(map(repr, names))}.")
        if len(names) == len(self.materials):
            raise EosError("`materials` needs a material that is not a vacuum.")

    def _validate_bonds(self) -> None:
        def is_list(value: Any) -> bool:
            return isinstance(value, list | tuple)

        if not is_list(self.bonded) or not all(is_list(pair) and len(pair) == 2 for pair in self.bonded):
            raise EosError(f'`bonded` must list pairs of materials, as in [["a", "b"]], not {self.bonded!r}.')
        validation.set_frozen_fields(self, bonded=tuple(map(tuple, self.bonded)))
        with validation.prefix_errors("`bonded`"):
            for name in itertools.chain(*self.bonded):
                self.get_material_index(name)
                if self.materials[name].is_vacuum:
                    raise EosError(f"{name!r} is a vacuum, which cannot be bonded.")

    def _validate_gravity(self) -> None:
        gravity = validation.validate_vector("gravity", self.gravity)
        validation.set_frozen_fields(self, gravity=gravity)
        if gravity:
            validation.validate_axis_count("gravity", gravity, self.mesh.dimension_count)
            if self.mesh.radial_power and gravity[0]:
                raise EosError(
                    f"Uniform `gravity` has no radial component in {self.mesh.geometry} geometry, "
                    f"so its first entry must be 0, not {gravity[0]:g}."
                )

    def _validate_regions(self) -> None:
        if not self.regions:
            raise EosError("A case needs at least one [[regions]] table.")
        burns = self.burns
        for number, region in enumerate(self.regions, 1):
            with validation.prefix_errors(f"[[regions]] #{number}"):
                self.get_material_index(region.material)
                if region.material in burns:
                    if region.state:
                        keys = " and ".join(region.state)
                        raise EosError(f"An explosive takes its state from `burn`. Remove {keys}.")
                elif not self.materials[region.material].is_vacuum:
                    region.require_state()
                elif region.state:
                    raise EosError(f"A vacuum has no state. Remove {' and '.join(region.state)}.")
                region.validate_dimensions(self.mesh.dimension_count)

    def _validate_tracers(self) -> None:
        names = set()
        for number, tracer in enumerate(self.tracers, 1):
            with validation.prefix_errors(f"[[tracers]] #{number}"):
                self.mesh.validate_position(tracer.position)
                if tracer.name in names:
                    raise EosError(f"Another tracer is already called {tracer.name!r}.")
                names.add(tracer.name)

    def get_material_index(self, material: str) -> int:
        """Return the index of `material` in `materials` and in every per-material array."""
        if not isinstance(material, str) or material not in self._material_indices:
            raise make_unknown_name_error("material", material, self.materials)
        return self._material_indices[material]

    @functools.cached_property
    def _material_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.materials)}

    @functools.cached_property
    def closures(self) -> dict[str, "Closure"]:
        """Each material's equation of state, loaded once, in the order of `materials`. A vacuum has none."""
        units = get_unit_system(self.units)
        closures = {}
        closures_by_source: dict[Any, Closure] = {}
        for name, material in self.materials.items():
            with validation.prefix_errors(f"[materials.{name}]"):
                if not material.is_vacuum:
                    source = material.find_model_source(units)
                    key = name if source is None else (source, material.is_raw)
                    if key not in closures_by_source:
                        closures_by_source[key] = material.load_closure(units)
                    closures[name] = closures_by_source[key]
                if name in self.burns:
                    self.burns[name].validate_products(closures[name])
        return closures

    @functools.cached_property
    def burns(self) -> dict[str, Burn]:
        """Each explosive's `burn`, with the constants that a built-in explosive supplies."""
        burns = {}
        for name, material in self.materials.items():
            if isinstance(material.burn, Burn):
                with validation.prefix_errors(f"[materials.{name}]: burn"):
                    units = get_unit_system(self.units)
                    burns[name] = material.burn.resolve_constants(material.eos, self.mesh, units)
        return burns

    def get_region_state(self, region: Region) -> dict[str, Any]:
        """Return the state variables of `region`, which for an explosive are those of its `burn`."""
        return self.burns.get(region.material, region).state

    @property
    def labels(self) -> dict[str, str]:
        """The unit of each quantity that a run writes."""
        labels = get_unit_system(self.units).labels
        length, time = LENGTH_AND_TIME[self.units]
        volume = "/".join(reversed(labels["rho"].split("/")))
        return labels | {
            "length": length,
            "time": time,
            "volume": volume,
            "velocity": labels["sound_speed"],
            "stress": labels["pressure"],
            "peak_pressure": labels["pressure"],
        }

    def with_eos(self, material: str, eos: EosSource) -> "Case":
        """Return a copy in which `material` has the equation of state `eos`, and `raw` is false.

        A material that becomes a vacuum loses its other keys, its bonds and its regions' states.
        """
        self.get_material_index(material)
        if (vacuum := Material(eos)).is_vacuum:
            no_state: dict[str, Any] = dict.fromkeys(STATE_KEYS)
            return replace(
                self,
                materials={**self.materials, material: vacuum},
                regions=tuple(replace(r, **no_state) if r.material == material else r for r in self.regions),
                bonded=[pair for pair in self.bonded if material not in pair],
            )
        new_material = replace(self.materials[material], eos=eos, raw=False)
        return replace(self, materials={**self.materials, material: new_material})

    def with_raw_tables(self) -> "Case":
        """Return a copy with `raw` set on each material that is another code's table. Raise if none is."""
        raw_materials = {}
        for name, material in self.materials.items():
            with validation.prefix_errors(f"[materials.{name}]"):
                if material.has_foreign_table():
                    raw_materials[name] = replace(material, raw=True)
        if not raw_materials:
            names = ", ".join(self.materials)
            raise EosError(f"`raw` needs a table file of another code, and no material has one: {names}.")
        return replace(self, materials={**self.materials, **raw_materials})

    def with_cells(self, cells: int) -> "Case":
        """Return a copy with `cells` cells on the first axis, and the other axes in proportion."""
        scaled_cells = tuple(max(1, round(n * cells / self.mesh.cells[0])) for n in self.mesh.cells)
        return replace(self, mesh=replace(self.mesh, cells=(cells, *scaled_cells[1:])))
