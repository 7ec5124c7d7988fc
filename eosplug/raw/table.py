"""Another code's table as a closure, without correction."""

import numpy as np

from eosplug.core.closure import Closure
from eosplug.core.grid import Grid
from eosplug.core.state import Array, State
from eosplug.core.units import SESAME, Units, convert_constants, get_unit_system
from eosplug.jit.decorators import run_in_threads
from eosplug.raw import inversion, layout
from eosplug.raw.callback import compile_callback

_MIN_STATES_PER_THREAD = 5_000
_MIN_SEARCHES_PER_THREAD = 100


class RawTable(Closure):
    """A table file's values, interpolated as the host code of its format would.

    `load(path, raw=True)` creates one. It may be thermodynamically inconsistent or unstable.

    Args:
        grid: The file's nodes, in SESAME units.
        units: The unit system of the closure's inputs and outputs.
    """

    def __init__(self, grid: Grid, units: Units = SESAME) -> None:
        self.grid = grid
        self.name = f"{grid.name} (raw)"
        self.units = units
        self.constants = convert_constants(grid.constants, SESAME, units)
        self._data = layout.pack_grid(grid, units)
        rho = layout.get_densities(self._data)
        self.rho_range = float(rho[0]), float(rho[-1])
        self.temperature_range = float(grid.temperature[0]), float(grid.temperature[-1])

    def __repr__(self) -> str:
        rho = "{:.4g} to {:.4g} ".format(*self.rho_range) + self.units.labels["rho"]
        return f"<RawTable {self.grid.name}: {rho}, " + "{:.4g} to {:.4g} K>".format(*self.temperature_range)

    @property
    def callback(self) -> tuple[int, int]:
        return compile_callback().address, self._data.ctypes.data

    def in_units(self, units: str) -> "RawTable":
        """Return this table with its inputs and outputs in "sesame", "si" or "cgs" units."""
        system = get_unit_system(units)
        if system is self.units:
            return self
        self.metadata.convert_units(system)  # raises for reduced units
        return RawTable(self.grid, system)

    def _evaluate_native_pair(self, rho: Array, energy: Array, /) -> State:
        return self._solve_state_at_density(rho, "energy", energy)

    def _solve_state_at_density(self, rho: Array, variable: str, target: Array) -> State:
        values = np.empty((len(inversion.OUTPUT_NAMES), rho.size))
        status = np.empty(rho.size, np.uint8)
        inputs = self._data, inversion.INPUT_FIELDS[variable], rho, target
        run_in_threads(inversion.fill_states, rho.size, _MIN_STATES_PER_THREAD, *inputs, values, status)
        fields = dict(zip(inversion.OUTPUT_NAMES, values, strict=True))
        return State(rho=rho, phase=np.zeros(rho.size, np.uint8), status=status, **fields)

    def _solve_state_at_pressure(self, variable: str, fixed: Array, pressure: Array) -> State:
        rho = np.empty(fixed.size)
        inputs = self._data, inversion.INPUT_FIELDS[variable], fixed, pressure
        run_in_threads(inversion.fill_densities, rho.size, _MIN_SEARCHES_PER_THREAD, *inputs, rho)
        return self._solve_state_at_density(rho, variable, fixed)
