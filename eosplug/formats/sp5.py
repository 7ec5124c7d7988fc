"""sp5, the HDF5 tables that singularity-eos reads through Spiner. Units are cgs."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.state import Array, State
from eosplug.core.units import CGS
from eosplug.formats.assemble import drop_degenerate_nodes, label_constants
from eosplug.formats.library import select_material_id

BY_TEMPERATURE = "dependsLogRhoLogT"
BY_ENERGY = "dependsLogRhoLogSie"
COLD_CURVE = "coldCurve"
PRESSURE = "pressure"
ENERGY = "specific internal energy"
MODULUS = "bulk modulus"
OFFSETS = {"rho": "rhoOffset", "temperature": "TOffset", "energy": "sieOffset"}
CONSTANTS = {
    "atomic_number": "meanAtomicNumber",
    "atomic_mass": "meanAtomicMass",
    "reference_density": "normalDensity",
}
PLACEHOLDER = 1  # for an unknown constant, since singularity-eos requires positive ones
_PLACEHOLDER_NOTE = re.compile(rf"Unknown, and written as {PLACEHOLDER}: ([a-z, ]+)")
MAX_STATES = 50_000_000
_ZERO_TOLERANCE = 1e-9  # relative to an axis's offset: a smaller node is zero plus round-off
_LOG10_2 = 0.301029995663981195


def to_log(x: Array, log_type: int) -> Array:
    """Return log10(x), or its linear (`log_type` 1) or quadratic (2) approximation (arXiv:2206.08957)."""
    if log_type <= 0:
        return np.log10(x)
    m, n = np.frexp(x)
    return _LOG10_2 * (n + 2 * (m - 1) if log_type == 1 else n - 4 / 3 * (m - 2) * (m - 1))


def from_log(y: Array, log_type: int) -> Array:
    if log_type <= 0:
        return 10.0**y
    n, remainder = np.divmod(y / _LOG10_2, 1.0)
    return np.exp2(n) * (1 + remainder if log_type == 1 else 3 - np.sqrt(4 - 3 * remainder))


class Axis(NamedTuple):
    """Up to three patches, each uniform in log(x + offset). A node that two patches share is repeated."""

    patches: list[tuple[float, float, int]]  # first, last, points
    offset: float
    log_type: int

    @property
    def coordinates(self) -> Array:
        return np.concatenate([np.linspace(*patch) for patch in self.patches])

    @property
    def nodes(self) -> Array:
        return from_log(self.coordinates, self.log_type) - self.offset

    def to_coordinate(self, values: Array) -> Array:
        return to_log(values + self.offset, self.log_type)


def read_grid(path: Path, material: int | str | None = None) -> Grid:
    try:
        with h5py.File(path, "r") as file:
            return _read_material(path, file, material)
    except (OSError, KeyError, ValueError, TypeError, IndexError, RuntimeError, AttributeError) as error:
        raise EosError(f"{path} is truncated, corrupt or not an sp5 table: {error}") from error


def _read_material(path: Path, file: h5py.File, material: int | str | None) -> Grid:
    links = {key: file.get(key, getlink=True) for key in file}
    names = {int(key): "" for key in links if key.isdecimal()}
    names |= {
        int(link.path.strip("/")): key for key, link in links.items() if isinstance(link, h5py.SoftLink)
    }
    if not names:
        raise EosError(
            f"{path} is an HDF5 file but not an sp5 table: it has no group named by a material id."
        )
    material_id = select_material_id(path, names, material)
    group = file[str(material_id)]
    log_type = int(_read_scalar_attribute(file, "log_type", 1))
    fields = group[BY_TEMPERATURE]
    shape = fields[PRESSURE]["data"].shape
    if np.prod(shape, dtype=float) > MAX_STATES:
        raise EosError(f"{path} has more than {MAX_STATES:,} states, the limit for a table.")
    axes = []
    for quantity, axis_number, size in (("rho", 2, shape[0]), ("temperature", 1, shape[1])):
        patches = _read_patches(fields[PRESSURE][f"grids/grid_[{axis_number}]"])
        if sum(patch[2] for patch in patches) != size or fields[ENERGY]["data"].shape != shape:
            raise ValueError(f"the {quantity} axis does not match the data")
        offset = abs(_read_scalar_attribute(group, OFFSETS[quantity], 0))
        nodes = Axis(patches, offset, log_type).nodes
        axes.append(np.where(np.abs(nodes) < _ZERO_TOLERANCE * offset, 0.0, nodes))
    pressure = fields[PRESSURE]["data"][()] / CGS.pressure
    energy = fields[ENERGY]["data"][()] / CGS.energy
    constants = _read_constants(group)
    grid = Grid(
        names[material_id] or f"material {material_id}",
        "sp5",
        axes[0],
        axes[1],
        pressure,
        energy,
        constants=constants,
    )
    return drop_degenerate_nodes(grid, path)


def _read_constants(group: h5py.Group) -> dict[str, float]:
    """Return the material's constants, without those that an export's comments list as placeholders."""
    note = _PLACEHOLDER_NOTE.search(str(group.attrs.get("comments", "")))
    unknown = note[1] if note else ""
    values = [_read_scalar_attribute(group, name, 0) for name in CONSTANTS.values()]
    keywords = ("number", "mass", "density")
    return label_constants(
        [0.0 if word in unknown else value for word, value in zip(keywords, values, strict=True)]
    )


def _read_scalar_attribute(node: h5py.Group, name: str, default: float) -> float:
    return float(np.ravel(node.attrs.get(name, default))[0])


def _read_patches(node: h5py.Group | h5py.Dataset) -> list[tuple[float, float, int]]:
    """Return (first, last, point count) of each patch. Older files have one patch and no enclosing group."""
    count = int(_read_scalar_attribute(node, "ngrids", 0))
    patches = [node[f"patch_[{k + 1}]"] for k in range(count)] if count else [node]
    return [(patch[0], patch[1], int(_read_scalar_attribute(patch, "npoints", 0))) for patch in patches]


def compute_fields(state: State) -> dict[str, Array]:
    """Return every field in cgs. dPdRho and dTdRho are at fixed energy, dEdRho at fixed temperature."""
    rho = state.rho
    pressure = state.pressure * CGS.pressure
    temperature = state.temperature
    cv = state.cv * CGS.energy
    modulus = rho * (state.sound_speed * CGS.speed) ** 2
    de_drho = (pressure - temperature * rho * state.gruneisen * cv) / rho**2
    return {
        PRESSURE: pressure,
        ENERGY: state.energy * CGS.energy,
        "temperature": temperature,
        MODULUS: modulus,
        "dPdRho": (modulus - state.gruneisen * pressure) / rho,
        "dPdE": rho * state.gruneisen,
        "dTdRho": -de_drho / cv,
        "dTdE": 1 / cv,
        "dEdRho": de_drho,
        "dEdT": cv,
    }


def compute_host_modulus(state: State) -> Array:
    """Return the bulk modulus that singularity-eos derives on loading: isothermal where dP/de <= 0."""
    return np.where(state.gruneisen > 0, state.rho * state.sound_speed**2, state.isothermal_modulus)


def write_material(
    path: Path,
    matid: int,
    name: str,
    axes: Mapping[str, Axis],
    states: Mapping[str, State],
    constants: Mapping[str, float],
    comments: str,
) -> None:
    """Write one material. `axes` are keyed as `OFFSETS`, and `states` by their second axis."""
    by_temperature = compute_fields(states["temperature"])
    by_energy = compute_fields(states["energy"])
    cold_curve = {key: by_temperature[key][:, 0] for key in (PRESSURE, ENERGY, MODULUS)}
    cold_curve["dPdRho"] = cold_curve[MODULUS] / axes["rho"].nodes
    del by_temperature["temperature"], by_energy[ENERGY], by_energy["dEdT"]
    with h5py.File(path, "w") as file:
        file.attrs["log_type"] = _make_int32_array(axes["rho"].log_type)
        group = file.create_group(str(matid))
        if not name.isdecimal():
            file[name] = h5py.SoftLink(group.name)
        group.attrs.update(matid=_make_int32_array(matid), name=np.bytes_(name), comments=np.bytes_(comments))
        group.attrs.update({key: [axes[quantity].offset] for quantity, key in OFFSETS.items()})
        group.attrs.update(
            {key: [float(constants.get(constant, PLACEHOLDER))] for constant, key in CONSTANTS.items()}
        )
        for section, values, fastest_first in (
            (BY_TEMPERATURE, by_temperature, [axes["temperature"], axes["rho"]]),
            (BY_ENERGY, by_energy, [axes["energy"], axes["rho"]]),
            (COLD_CURVE, cold_curve, [axes["rho"]]),
        ):
            for key, data in values.items():
                _write_data_box(group.create_group(f"{section}/{key}"), data, fastest_first)


def _write_data_box(box: h5py.Group, data: Array, fastest_first: list[Axis]) -> None:
    box["data"] = data
    box.attrs.update(
        rank=_make_int32_array(data.ndim),
        dims=_make_int32_array(*data.shape[::-1]),
        index_types=np.zeros(data.ndim, np.int32),
    )
    for axis_number, axis in enumerate(fastest_first, 1):
        grid = box.create_group(f"grids/grid_[{axis_number}]")
        grid.attrs["ngrids"] = _make_int32_array(len(axis.patches))
        for k, (first, last, points) in enumerate(axis.patches, 1):
            patch = grid.create_dataset(f"patch_[{k}]", data=[first, last, (last - first) / (points - 1)])
            patch.attrs["npoints"] = _make_int32_array(points)


def _make_int32_array(*values: int) -> NDArray[np.int32]:
    return np.array(values, np.int32)
