"""Melting points as observables, of a model with separate phases or of a table."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.core.state import Array, State, clear_altered_bit
from eosplug.fitting.experiments.basis_model import (
    BasisCorrectedModel,
    compute_weight_derivatives,
    perturb_weight,
)
from eosplug.fitting.experiments.observables import Prediction
from eosplug.models import Branch, Equilibrium, Model
from eosplug.models.jets import Jet
from eosplug.models.model import to_float64_tensor

_NEWTON_STEP_COUNT = 10
_INITIAL_LOG_COMPRESSION = 0.05  # from the dense side, Newton's method cannot overshoot
_MAX_LOG_VOLUME_STEP = 0.1
_SEARCH_FACTOR = 1.55  # a table's melting point is searched for within this factor of the measured one
_MIN_PRESSURE_FACTOR = 0.6  # these two extend the isobars beyond the measured pressures
_MAX_PRESSURE_FACTOR = 1.5
_PRESSURE_OFFSET = 0.1  # isobars are geometric in P + this times the bulk modulus
_ISOBAR_COUNT = 24
_TEMPERATURE_COUNT = 300
_MIN_PEAK_RATIO = 1.5  # cp at melting over its median, in a table too coarse to resolve a jump
_FIXED_POINT_STEP_COUNT = 12


class MeltingPoints(NamedTuple):
    """Points near the melting line of a model with separate phases."""

    independent_variable: Array  # the pressure
    temperature: Array

    def predict_with_jacobian(self, model: Model) -> dict[str, Prediction]:
        """Take one Newton step in T toward equal Gibbs energies, which is exact on the melting line."""
        assert isinstance(model, Equilibrium)
        x = Jet.from_state(model.state(pressure=self.independent_variable, temperature=self.temperature)).x
        *solids, liquid = (self._solve_at_pressure(branch, x) for branch in model.branches.values())
        min_gibbs = torch.stack([jet.z - jet.y[:, 0] for jet in solids]).nan_to_num(np.inf).min(0)
        rows = min_gibbs.indices, torch.arange(len(x))
        solid = Jet(*(torch.stack(fields)[rows] for fields in zip(*solids, strict=True)))
        melting_entropy = liquid.entropy - solid.entropy
        temperature_step = (liquid.z - liquid.y[:, 0] - min_gibbs.values) / melting_entropy
        pairs = zip(
            compute_weight_derivatives(model, liquid.x, [len(solids)]),
            compute_weight_derivatives(model, solid.x, rows[0]),
            strict=True,
        )
        jacobian = torch.stack(
            [(liquid_change.z - solid_change.z) / melting_entropy for liquid_change, solid_change in pairs],
            dim=1,
        )
        return {
            "melting_temperature": Prediction(self.temperature + temperature_step.numpy(), jacobian.numpy())
        }

    def _solve_at_pressure(self, branch: Branch, x: Tensor) -> Jet:
        """Return the jet of `branch` at the measured pressures, whether stable or metastable."""
        x = x - torch.tensor([_INITIAL_LOG_COMPRESSION, 0.0])
        for _ in range(_NEWTON_STEP_COUNT):
            jet = Jet.from_branch(branch, x).detach()
            residual = -jet.y[:, 0] - to_float64_tensor(self.independent_variable) * x[:, 0].exp()
            x = x + torch.column_stack(
                [
                    (residual / jet.isothermal_sound_speed_squared).clamp(
                        -_MAX_LOG_VOLUME_STEP, _MAX_LOG_VOLUME_STEP
                    ),
                    0 * residual,
                ]
            )
        return jet


class TableMeltingPoints(NamedTuple):
    """Points near a melting line that is represented by half-molten states of the base, `line`."""

    independent_variable: Array  # the pressure
    line: State

    @classmethod
    def from_base(
        cls, base: Model, ambient: State, pressure: Array, temperature: Array
    ) -> "TableMeltingPoints":
        """Locate the line as the peak of cp on isobars, since few tables have phase labels."""
        offset = _PRESSURE_OFFSET * ambient.isothermal_modulus
        order = np.argsort(pressure)
        pressure_min = max(_MIN_PRESSURE_FACTOR * pressure.min(), ambient.pressure)
        pressure_max = _MAX_PRESSURE_FACTOR * pressure.max() + offset / 4
        isobars = np.geomspace(pressure_min + offset, pressure_max + offset, _ISOBAR_COUNT) - offset
        guess = np.interp(isobars, pressure[order], temperature[order])[:, None]
        edges = guess * np.geomspace(1 / _SEARCH_FACTOR, _SEARCH_FACTOR, _TEMPERATURE_COUNT)
        states = base.state(pressure=isobars[:, None], temperature=edges)
        condensed = (states.rho > ambient.rho / 2) & (clear_altered_bit(states.status) == 0)
        cp = np.where(condensed[:, 1:] & condensed[:, :-1], np.diff(states.entropy), 0.0)
        median_cp = np.median(cp, axis=1)
        peak_cp = cp.max(axis=1)
        is_interior = (cp.argmax(axis=1) > 0) & (cp.argmax(axis=1) < cp.shape[1] - 1)
        has_peak = is_interior & (median_cp > 0) & (peak_cp > _MIN_PEAK_RATIO * median_cp)
        is_missing = np.interp(pressure, isobars, has_peak) < 0.5
        if is_missing.any() or has_peak.sum() < 2:
            row = np.argmax(is_missing)
            raise EosError(
                f"{base.name} shows no latent heat near {temperature[row]:g} K at {pressure[row]:g} GPa, "
                "so it has no melting line there to correct. Remove that melting point."
            )
        weights = (cp - (peak_cp + median_cp)[:, None] / 2).clip(min=0.0)[has_peak]

        def average_over_peak(values: Array) -> Array:
            return np.average(np.nan_to_num(values[:, 1:] + values[:, :-1])[has_peak] / 2, 1, weights)

        return cls(
            pressure, base.state(rho=average_over_peak(states.rho), temperature=average_over_peak(edges))
        )

    def predict_with_jacobian(self, model: Model) -> dict[str, Prediction]:
        assert isinstance(model, BasisCorrectedModel)
        value = self._predict_temperature(model)
        perturbations = (perturb_weight(model, mode) for mode in range(model.modes.size))
        jacobian = np.column_stack(
            [(self._predict_temperature(perturbed) - value) / step for perturbed, step in perturbations]
        )
        return {"melting_temperature": Prediction(value, jacobian)}

    def _predict_temperature(self, model: Model) -> Array:
        """Map the line to the T and P of `model`, and interpolate T at the measured pressures."""
        assert isinstance(model, BasisCorrectedModel)
        rho = to_float64_tensor(self.line.rho)
        base_temperature = to_float64_tensor(self.line.temperature)
        temperature = base_temperature
        for _ in range(_FIXED_POINT_STEP_COUNT):
            temperature = temperature * base_temperature / model.compute_base_temperature(rho, temperature)
        pressure = model.state(rho=self.line.rho, temperature=temperature.numpy()).pressure
        order = np.argsort(pressure)
        return make_interp_spline(pressure[order], temperature.numpy()[order], k=1)(self.independent_variable)
