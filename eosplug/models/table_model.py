"""A table as a torch model, so that it can be corrected, saved in a model file and exported to ONNX."""

import tempfile
from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eosplug.core.closure import Closure
from eosplug.core.state import Array, State
from eosplug.models.jets import Jet, to_flat_log_coordinates
from eosplug.models.model import Model, to_float64_tensor
from eosplug.models.storage import register_type
from eosplug.models.torch_compat import is_tracing
from eosplug.models.traced_table import compute_table_jet
from eosplug.table.eos import Eos

_GRID_BLOCK_ROWS = 200  # densities per lookup of a grid, which limits memory


class ClosureModel(Model):
    """The free energy A = e - T s of a closure that gives the entropy."""

    _uses_newton_search = False

    def __init__(self, closure: Closure) -> None:
        self._closure = closure
        self._set_metadata(closure.metadata)
        self.phases = closure.phases

    @abstractmethod
    def _trace_jet(self, rho: Tensor, temperature: Tensor) -> Jet:
        """The jet at flat tensors, in operators that a trace can record."""

    def free_energy(self, rho: Tensor, temperature: Tensor) -> Tensor:
        """The Taylor polynomial about the state itself, which has the closure's two derivatives."""
        rho, temperature = torch.broadcast_tensors(to_float64_tensor(rho), to_float64_tensor(temperature))
        r = rho.detach().reshape(-1)
        t = temperature.detach().reshape(-1)
        jet = (
            self._trace_jet(r, t)
            if is_tracing()
            else Jet.from_state(self._evaluate_native_pair(r.numpy(), t.numpy()))
        )
        return jet.evaluate_taylor(to_flat_log_coordinates(rho, temperature)).z.reshape(rho.shape)

    def evaluate_free_energy_grid(self, rho: ArrayLike, temperature: ArrayLike) -> Array:
        rows = np.array_split(np.asarray(rho, dtype=float)[:, None], 1 + np.size(rho) // _GRID_BLOCK_ROWS)
        return np.vstack(
            [self._closure.state(rho=block, temperature=temperature).free_energy for block in rows]
        )

    def phase_index(self, rho: Tensor, temperature: Tensor) -> Tensor:
        return torch.as_tensor(
            self._evaluate_native_pair(rho.detach().numpy(), temperature.detach().numpy()).phase
        )

    def _evaluate_native_pair(self, rho: Array, temperature: Array, /) -> State:
        return self._solve_state_at_density(rho, "temperature", temperature)

    def _solve_state_at_density(self, rho: Array, name: str, target: Array) -> State:
        return self._closure._solve_state_at_density(
            np.ascontiguousarray(rho), name, np.ascontiguousarray(target)
        )

    def _compute_mixture_fractions(self, state: State, phase_count: int) -> Array:
        return self._closure._compute_mixture_fractions(state, phase_count)


@register_type("table")
class TableModel(ClosureModel):
    """The free energy of a table. `table` is an `Eos`, or the bytes of its file."""

    def __init__(self, table: Eos | np.ndarray) -> None:
        self.table = table if isinstance(table, Eos) else _deserialize_table(table)
        super().__init__(self.table)

    def arguments(self) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as directory:
            self.table.save(Path(directory, "table.eos"))
            return {"table": np.fromfile(Path(directory, "table.eos"), np.uint8)}

    def _trace_jet(self, rho: Tensor, temperature: Tensor) -> Jet:
        return compute_table_jet(self.table, rho, temperature)


def _deserialize_table(content: np.ndarray) -> Eos:
    """Parse the bytes of a table file with `Eos.read`, which checks that lookups stay in bounds."""
    with tempfile.TemporaryDirectory() as directory:
        content.tofile(Path(directory, "table.eos"))
        return Eos.read(Path(directory, "table.eos"))
