"""Fit a network fluid to a user's own table of states."""

from typing import Any

import numpy as np
import torch

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError
from eosplug.core.units import GAS_CONSTANT
from eosplug.fitting.networks import Mlp
from eosplug.fluids import observables
from eosplug.fluids.network import ATTRACTIVE_EXPONENT, NetworkFluid, compute_van_der_waals_constant
from eosplug.fluids.observables import OBSERVABLES
from eosplug.fluids.report import FluidReport
from eosplug.fluids.training import TaylorExpansion, TrainingData, initialize_weights, train_network
from eosplug.formats.columns.sheet import Options, Sheet
from eosplug.models import Multiphase, register_type
from eosplug.models.model import to_float64_tensor

MAX_STATES = 200_000
_MIN_STATES = 20
_HELD_OUT_FRACTION = 0.15
_FIRST_STAGE_STATES = 2500
_MEDIUM_NETWORK_VALUES = 400  # more measured values than this select the medium network
_LARGE_NETWORK_VALUES = 5000  # and more than this the large one
_MIN_REDUCED_DENSITY = 1e-5  # the ideal-gas limit is exact, so the range can extend below the data


@register_type("fitted-fluid")
class FittedFluid(Multiphase):
    """A network fluid with its Maxwell construction, and the report of its fit."""

    def __init__(self, report: FluidReport, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.report = report

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"report": self.report}


def fit_fluid(
    path: PathLike,
    units: Options = None,
    columns: Options = None,
    molar_mass: float | None = None,
    seed: int = 0,
    steps: int = 200,
) -> FittedFluid:
    """Fit a network fluid to a table of states.

    Args:
        path: A file with density, temperature, and pressure or any of `OBSERVABLES`. Cells may be empty.
            A column of repulsive exponents makes the result a family of Mie fluids.
        units: Units of the columns whose headers give none.
        columns: Assignment of quantities to columns whose headers are not recognised.
        molar_mass: In g/mol. Required unless the data are in reduced units.
        seed: Seed of the initial weights and of the held-out split.
        steps: Levenberg-Marquardt iteration limit of the first stage.

    Returns:
        The model, in SESAME or reduced units. Its `report` has the held-out errors.

    Raises:
        EosError: If the file is invalid or has too few data, or `molar_mass` is missing.
    """
    sheet = Sheet(path, units, columns, molar_mass, "give --units", max_rows=MAX_STATES)
    if len(sheet) < _MIN_STATES:
        raise EosError(f"{path} has {len(sheet)} states. A fit takes {_MIN_STATES} to {MAX_STATES}.")
    rho = _read_positive_column(sheet, "rho")
    temperature = _read_positive_column(sheet, "temperature")
    if temperature.min() == temperature.max() or rho.min() == rho.max():
        raise EosError(f"{path} needs more than one density and more than one temperature.")
    if not sheet.reduced and molar_mass is None:
        raise EosError(
            f"{path} is in real units, so the ideal-gas limit needs the molar mass: --molar-mass G_PER_MOL."
        )
    exponents = _read_exponents(sheet)
    scales = (1.0, 1.0, 1.0)
    if exponents is None:
        gas_constant = 1.0 if sheet.reduced or molar_mass is None else GAS_CONSTANT / molar_mass
        scales = (float(rho.max()), float(np.quantile(temperature, 0.25)), gas_constant)
    data = _read_states(sheet, scales)
    sheet.log_usage(np.any([measured.isfinite().numpy() for measured, _ in data.columns.values()], axis=0))
    held_out = torch.randperm(
        len(rho), generator=torch.Generator().manual_seed(seed)
    ) < _HELD_OUT_FRACTION * len(rho)
    value_count = sum(int(measured.isfinite().sum()) for measured, _ in data.columns.values())
    network = Mlp(
        (16, 16, 16)
        if value_count > _LARGE_NETWORK_VALUES
        else (12, 12)
        if value_count > _MEDIUM_NETWORK_VALUES
        else (7, 7),
        2 if exponents is None else 3,
    )
    weights = _train_in_stages(network, data.select_rows(~held_out), steps, seed)
    repulsive = None if exponents is None else float(np.median(exponents))
    return FittedFluid(
        report=_build_report(network, weights, data.select_rows(held_out), scales),
        name=sheet.path.stem,
        branches={"fluid": NetworkFluid(network, weights, repulsive, *scales)},
        rho=(min(float(rho.min()), _MIN_REDUCED_DENSITY * scales[0]), float(rho.max())),
        temperature=(float(temperature.min()), float(temperature.max())),
        constants={} if molar_mass is None else {"molar_mass": molar_mass},
        units="reduced" if sheet.reduced else "sesame",
    )


def _train_in_stages(network: Mlp, data: TrainingData, steps: int, seed: int) -> torch.Tensor:
    """Train on a subset first. Each later stage uses four times as many states, for fewer steps."""
    state_count = len(data.rho)
    monatomic = data.alpha is not None
    weights = initialize_weights(network, data, seed, monatomic)  # a subset may hold no energy
    order = torch.randperm(state_count, generator=torch.Generator().manual_seed(seed))
    sample_size = _FIRST_STAGE_STATES
    while 1.5 * sample_size < state_count:
        weights = train_network(network, data.select_rows(order[:sample_size]), steps, monatomic, weights)
        sample_size = 4 * sample_size
        steps = max(steps // 5, min(steps, 10))
    return train_network(network, data, steps, monatomic, weights)


def _read_states(sheet: Sheet, scales: tuple[float, float, float]) -> TrainingData:
    """The sheet in the units `scales` of density, temperature and gas constant."""
    rho = to_float64_tensor(sheet["rho"])
    temperature = to_float64_tensor(sheet["temperature"])
    columns: dict[str, Any] = {}
    for source in (*OBSERVABLES, "pressure"):
        if source not in sheet or np.isnan(sheet[source]).all():
            continue
        name = "compressibility_factor" if source == "pressure" else source
        unit = rho * temperature * scales[2] if source == "pressure" else _compute_unit(name, scales)
        measured = to_float64_tensor(sheet[source]) / unit
        errors = observables.compute_default_uncertainty(name, rho / scales[0], measured)
        if (uncertainty := sheet.get_uncertainty(source)) is not None:
            # A tenth of the default uncertainty represents the network's approximation error.
            errors = torch.where(
                to_float64_tensor(uncertainty).isnan(),
                errors,
                torch.hypot(to_float64_tensor(uncertainty) / unit, errors / 10),
            )
        earlier = columns.get(name, (measured, errors))
        columns[name] = tuple(
            torch.where(earlier[0].isnan(), *pair) for pair in zip((measured, errors), earlier, strict=True)
        )
    if not columns:
        symbols = ", ".join(observable.symbol for observable in OBSERVABLES.values())
        raise EosError(
            f"{sheet.path} has nothing to fit among {sheet.headings}. It needs a column of P, {symbols}."
        )
    exponents = _read_exponents(sheet)
    alpha = None if exponents is None else compute_van_der_waals_constant(to_float64_tensor(exponents))
    return TrainingData(rho / scales[0], temperature / scales[1], alpha, columns)


def _build_report(
    network: Mlp, weights: torch.Tensor, states: TrainingData, scales: tuple[float, float, float]
) -> FluidReport:
    """Each property's measured and predicted values at `states`, in the data's units."""
    predicted = TaylorExpansion(network, weights, states, 2).properties
    pairs = {}
    for name, (measured, _) in states.columns.items():
        pair = torch.stack(
            [measured, observables.evaluate_observable(name, states.rho, states.temperature, predicted)]
        )
        if measured.isfinite().any():
            pairs[name] = pair[:, measured.isfinite()].numpy() * _compute_unit(name, scales)
    return FluidReport(pairs)


def _compute_unit(name: str, scales: tuple[float, float, float]) -> float:
    return float(np.prod(np.power(scales, OBSERVABLES[name].powers)))


def _read_positive_column(sheet: Sheet, name: str) -> np.ndarray:
    values = sheet[name]
    for row in np.flatnonzero(~(values > 0))[:1]:
        raise sheet.make_error(int(row), f"every state needs a positive {name}.")
    return values


def _read_exponents(sheet: Sheet) -> np.ndarray | None:
    """The repulsive exponents, if there is more than one."""
    if "repulsive" not in sheet or len(np.unique(sheet["repulsive"])) == 1:
        return None
    exponents = sheet["repulsive"]
    attractive = sheet.get("attractive")
    if not sheet.reduced:
        raise EosError(f"{sheet.path} has several repulsive exponents, so it must be in reduced units.")
    for row in np.flatnonzero(
        ~(exponents > ATTRACTIVE_EXPONENT) | (attractive is not None and attractive != ATTRACTIVE_EXPONENT)
    )[:1]:
        raise sheet.make_error(
            int(row), "a family needs an attractive exponent of 6 and a larger repulsive one."
        )
    return exponents
