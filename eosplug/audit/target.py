"""A source under audit: the file's own values, where it has any, and the closure made from them."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from eosplug import formats
from eosplug.audit.violations import Violations, find_closure_violations, find_grid_violations
from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.core.material import Material
from eosplug.core.reference_states import make_density_nodes
from eosplug.core.state import Array, State
from eosplug.core.units import SESAME
from eosplug.sources import loading
from eosplug.table.eos import Eos
from eosplug.table.file import MAGIC

_CELL_COUNT = 300  # along each axis of the grid on which a closure is audited


class AuditTarget:
    """A source under audit.

    Args:
        source: Anything that `eosplug.load` takes.
        material: The id or name of one material in a library file.

    Attributes:
        grid: The file's values, if `source` is another code's table.
        eos: The closure, or None if the file can be read but not converted.
        failure: The error message of that failed conversion.

    Raises:
        EosError: If `source` is unknown or unreadable.
    """

    def __init__(self, source: PathLike | Material, material: int | str | None = None) -> None:
        self.grid: Grid | None = None
        self.eos: Any = None
        self.failure: str | None = None
        try:
            self.eos = loading.load(source, material=material)
        except EosError as error:
            self.failure = str(error)
            if not isinstance(source, str | os.PathLike):
                raise
            try:
                self.grid = formats.read(source, material)
            except EosError:
                raise error from None
        self.info: dict[str, Any] = self.eos.info if isinstance(self.eos, Eos) else {}
        self.units = self.stored_units = self.eos.units if self.eos else SESAME
        if not isinstance(source, Material):
            if _is_eos_file(source):
                self.stored_units = Eos.read(source).units
            elif "import" in self.info:
                self.grid = formats.read(source, material)
        self.name: str = (self.grid or self.eos).name

    @functools.cached_property
    def nodes(self) -> tuple[Array, Array]:
        """Densities and temperatures over the closure's range."""
        rho = make_density_nodes(self.eos, self.eos.rho_range, _CELL_COUNT + 1)
        temperature_min, temperature_max = self.eos.temperature_range
        return rho, np.geomspace(temperature_min, temperature_max, _CELL_COUNT + 1)

    @functools.cached_property
    def states(self) -> State:
        """The closure's state at the centre of each cell between `nodes`."""
        rho, temperature = (np.sqrt(axis[1:] * axis[:-1]) for axis in self.nodes)
        return self.eos.state(rho=rho[:, None], temperature=temperature)

    @functools.cached_property
    def closure_violations(self) -> Violations:
        return find_closure_violations(self.eos, *self.nodes, self.states)

    @functools.cached_property
    def violations(self) -> Violations:
        """The violations of the file if there is one, and otherwise of the closure."""
        return find_grid_violations(self.grid) if self.grid else self.closure_violations


def _is_eos_file(source: PathLike) -> bool:
    if not os.path.isfile(source):  # noqa: PTH113 (specs can be long)
        return False
    with Path(source).open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC
