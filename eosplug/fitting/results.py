"""The results of `fit` and `fit_experiments`: stable models with a report."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from eosplug.core.atomic_write import PathLike, require_writable
from eosplug.core.errors import EosError
from eosplug.core.protocols import Parametrized
from eosplug.core.state import clear_altered_bit
from eosplug.fitting.convexification import build_convex_table
from eosplug.fitting.corrections.branches import find_base_model, replace_base_model
from eosplug.fitting.samples import find_common_box
from eosplug.models import Model, Multiphase, register_type
from eosplug.models.table_model import TableModel
from eosplug.table.eos import Eos
from eosplug.tabulation.from_model import tabulate
from eosplug.tabulation.grid_import.labels import CONDENSED_NAME

_STABILITY_SAMPLE_COUNT = 20_000


class FitReport(Protocol):
    """The report of a fit: a `Report` from `fit`, or a `Posterior` from `fit_experiments`."""

    def as_dict(self) -> dict[str, Any]:
        """Return the statistics as a JSON-serializable dictionary."""

    def text(self) -> str:
        """Return the statistics as a plain-text table."""

    def plot(self, path: PathLike) -> None:
        """Write a figure to the image file `path`."""


@register_type("corrected")
class Corrected(TableModel):
    """The convex hull of a corrected free energy, stored as a table.

    Args:
        table: The table of the hull, or the bytes of its file.
        bare: The correction before convexification, which `state(equilibrium=False)` evaluates.
        report: The report of the fit, kept as the attribute `report`.
    """

    def __init__(
        self, table: Eos | np.ndarray, bare: Model | None = None, report: FitReport | None = None
    ) -> None:
        super().__init__(table)
        self._bare = bare
        self.report: FitReport | Any = report  # None only for a model that no fit returned

    @property
    def bare(self) -> Model:
        """The correction before convexification, or this model if that was not stored."""
        return self._bare or self

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"bare": self._bare, "report": self.report}

    def save(self, path: PathLike) -> None:
        """Write a model file. If the base is a Python function, the file omits `bare`.

        Args:
            path: The file to write.

        Raises:
            EosError: If `path` cannot be written.
        """
        try:
            super().save(path)
        except EosError:
            if self._bare is None:
                raise
            Corrected(self.table, None, self.report).save(path)


@register_type("phase-corrected")
class PhaseCorrected(Multiphase):
    """The phase equilibrium of individually corrected phases.

    Args:
        report: The report of the fit, kept as the attribute `report`.
        **arguments: The arguments of `Multiphase`.
    """

    def __init__(self, report: FitReport | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.report: FitReport | Any = report

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"report": self.report}

    @property
    def pure_phases(self) -> tuple[str, ...]:
        """As in `Multiphase`, except that a lone branch which may be a solid is not renamed "liquid"."""
        names = super().pure_phases
        return (CONDENSED_NAME, *names[1:]) if list(self.branches) == [CONDENSED_NAME] else names

    def save(self, path: PathLike) -> None:
        """Write a model file. If the base is a Python function, it holds a table of this model instead.

        Args:
            path: The file to write.

        Raises:
            EosError: If `path` cannot be written.
        """
        require_writable(Path(path))
        try:
            super().save(path)
        except EosError:
            Corrected(tabulate(self), None, self.report).save(path)
            logging.getLogger("eosplug").warning(
                "The base of %s is code, which a model file cannot hold. %s holds a table.", self.name, path
            )


@register_type("network-corrected")
class NetworkCorrected(PhaseCorrected):
    """The result of a method of Kevrekidis et al. (2024). The parameters of its base stay editable.

    Args:
        bare: The network on the whole surface of the base, if it was trained there.
        **arguments: The arguments of `PhaseCorrected`.
    """

    def __init__(self, bare: Model | None = None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._bare = bare

    @property
    def bare(self) -> Model:  # type: ignore[override]
        """The network on the whole surface of the base if it was trained there, and otherwise this model."""
        return self._bare or self

    @property
    def base(self) -> Model | None:
        """The model that the branches correct, if they refer to one."""
        return find_base_model(next(iter(self.branches.values())))

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters of the base."""
        return self.base.parameters if isinstance(self.base, Parametrized) else {}

    def with_parameters(self, changes: Mapping[str, Any]) -> "NetworkCorrected":
        """Return the same networks over a base with `changes`. Tensor values keep their gradients.

        Args:
            changes: New values by the names of `parameters`.

        Raises:
            EosError: If the base has no parameters, or `changes` is invalid.
        """
        if not isinstance(self.base, Parametrized):
            raise EosError(f"The base of {self.name} has no parameters to edit.")
        base = self.base.with_parameters(changes)
        branches = {name: replace_base_model(branch, base) for name, branch in self.branches.items()}
        bare = self._bare.with_parameters(changes) if isinstance(self._bare, Parametrized) else None
        return NetworkCorrected(**self.arguments() | {"branches": branches, "bare": bare, "report": None})

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"bare": self._bare}


def convexify_model(model: Model, phase_source: Model | None = None) -> Corrected:
    """Return the convex hull of `model`, with positive T, cv and c^2 and the labels of `phase_source`."""
    table = build_convex_table(model, find_common_box(model), phase_source or model)
    # `bare` is the same network whether or not a fit's result needs its hull.
    return Corrected(table, model.bare if isinstance(model, NetworkCorrected) else model)


def is_stable(model: Model, sample_count: int = _STABILITY_SAMPLE_COUNT) -> bool:
    """Return whether cv and c^2 are positive at `sample_count` random states, half of them condensed."""
    rng = np.random.default_rng(0)
    rho_min, rho_max = model.rho_range
    log_bounds = np.log([rho_min, model.cavitation_density or np.sqrt(rho_min * rho_max), rho_max])
    rho = np.exp(np.interp(rng.random(sample_count), [0, 0.5, 1], log_bounds))
    temperature_min, temperature_max = model.temperature_range
    state = model.state(
        rho=rho, temperature=temperature_min * (temperature_max / temperature_min) ** rng.random(sample_count)
    )
    return bool(np.all((state.cv > 0) & (clear_altered_bit(state.status) == 0)))
