"""The bracketed Newton search for density and temperature together, which solves a `DensityProblem`.

After each evaluation, a state advances its temperature search. Once that has nearly converged, the state
also takes a step in density, along which its temperature follows to first order.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from eosplug.core.roots import DensityProblem
from eosplug.core.state import Array, Mask, State
from eosplug.models.temperature_search import SearchDomain, TemperatureSearch, compute_logarithmic_secant

Indices = NDArray[np.intp]
_MAX_EVALUATIONS = 150
_JOINT_EVALUATIONS = 10  # after these, a step in density waits until the sign of its residual is certain
_MAX_JOINT_LOG_STEP = 0.3  # in ln T: a state with a longer step takes none in density
_MAX_GRUNEISEN = 20.0  # bounds the change in P from the rest of a temperature search
_RELATIVE_TOLERANCE = 1e-8  # of the last step in ln(rho), whose square is the error
_ABSOLUTE_TOLERANCE = 1e-14  # in ln(rho)
_LATENT_HEAT_THRESHOLD = 1e-8  # over cv T: a larger residual of an ended search is latent heat
_MAX_PREDICTED_LOG_STEP = 1.0  # in ln T, along a step in density
# With no bracket, a rejected step moves on by this ratio of the distance from the guess, in ln(rho).
_EXPANSION_RATIO = 2.0
_MIN_EXPANSION = 0.5
_COMPLEX_STEP = 1e-100


def _get_partial_derivatives(state: State, variable: str) -> tuple[Array, Array]:
    """The derivatives of the field `variable` in T at fixed rho, and in ln(rho) at fixed T."""
    t = state.temperature
    if variable == "energy":
        return state.cv, state.pressure / state.rho - state.gruneisen * state.cv * t
    if variable == "entropy":
        return state.cv / t, -state.gruneisen * state.cv
    return np.ones_like(t), np.zeros_like(t)


class _DensitySearch:
    """The iterates x = ln(rho / reference), their brackets, and the temperature search at each."""

    def __init__(self, domain: SearchDomain, rho_max: float, problem: DensityProblem) -> None:
        self.domain = domain
        self.problem = problem
        self.low = problem.low.copy()
        self.high = problem.high.copy()
        self.x_max = np.log(rho_max / problem.reference_rho)
        self.is_bracketed = np.zeros((2, self.low.size), bool)  # whether each bound's sign is known
        self.guess = np.clip(np.nan_to_num(problem.guess), self.low, self.high)
        self.x = self.guess.copy()
        self.previous_step = np.full(self.x.size, np.inf)
        self.converged = np.zeros(self.x.size, bool)
        guess = np.nan_to_num(problem.temperature_guess, nan=np.sqrt(np.prod(domain.range)))
        guess = np.clip(guess, *domain.range)
        if problem.variable == "temperature":
            guess = problem.compute_target(self.x, *problem.args)
        self.thermal = torch.stack(domain.start_search(torch.tensor(guess))).numpy()

    def advance_temperature(self, active: Indices, residual: Array, derivative: Array) -> Mask:
        """Take one step of the temperature searches at the indices `active`, and return which have ended."""
        if self.problem.variable == "temperature":
            return np.ones(active.size, bool)
        search = TemperatureSearch(*torch.tensor(self.thermal[:, active]))
        residuals, slopes = torch.tensor(residual), torch.tensor(derivative)
        if self.problem.variable == "entropy":
            slopes = compute_logarithmic_secant(search.temperature, residuals, slopes)
        search = self.domain.advance_search(search, residuals, slopes)
        self.thermal[:, active] = torch.stack(search).numpy()
        return (search.log_step == 0).numpy()

    def advance_density(
        self, indices: Indices, residual: Array, slope: Array, is_certain: Mask, is_exact: Mask
    ) -> tuple[Array, Mask]:
        """Take one step at `indices`. Return it, and which states have converged or have no root in range.

        The sign of `residual` narrows the bracket only where it `is_certain`. A search converges only where
        its temperature `is_exact`.
        """
        x = self.x[indices]
        is_below = is_certain & (residual < 0)
        is_above = is_certain & (residual > 0)
        low = np.where(is_below, x, self.low[indices])
        high = np.where(is_above, x, self.high[indices])
        self.is_bracketed[:, indices] |= [is_below, is_above]
        has_low, has_high = self.is_bracketed[:, indices]
        high = np.where((low >= high) & ~has_high, np.maximum(self.x_max[indices], high), high)
        # Newton's step is in rho, in which the pressure of a gas is linear.
        newton = np.where(residual == 0, 0.0, np.log1p(np.maximum(-residual / np.maximum(slope, 0.0), -1)))
        is_accepted = (x + newton > low) & (x + newton < high)
        is_accepted &= ~(has_low & has_high) | (np.abs(newton) < self.previous_step[indices] / 2)
        scale = np.minimum(x - self.problem.low[indices], 1.0)
        is_short = np.abs(newton) < _RELATIVE_TOLERANCE * scale + _ABSOLUTE_TOLERANCE
        middle = (low + high) / 2
        expansion = np.maximum(_EXPANSION_RATIO * np.abs(x - self.guess[indices]), _MIN_EXPANSION)
        revised = np.where(
            residual < 0,
            np.where(has_high, middle, np.minimum(x + expansion, high)),
            np.where(has_low, middle, np.maximum(x - expansion, low)),
        )
        step = np.where(is_accepted | is_short, newton, revised - x)
        self.low[indices], self.high[indices] = low, high
        self.x[indices] = np.where(is_accepted | is_short, x + newton, revised)
        self.previous_step[indices] = np.where(is_accepted, np.abs(step), np.inf)
        self.converged[indices] = is_short & is_exact
        return step, (is_short & is_exact) | (high - low < _ABSOLUTE_TOLERANCE) | ~np.isfinite(residual)

    def take_step(self, active: Indices, state: State, is_joint: bool) -> Mask:
        """Advance the searches at the indices `active` from their `state`, and return which have ended."""
        problem = self.problem
        args = [values[active] for values in problem.args]
        x = self.x[active] + 1j * _COMPLEX_STEP
        t = state.temperature
        target = problem.compute_target(x, *args)
        thermal_residual = getattr(state, problem.variable) - target.real
        dv_dt, dv_dx = _get_partial_derivatives(state, problem.variable)
        is_exact = self.advance_temperature(active, thermal_residual, dv_dt)
        t_step = self.thermal[0, active] - t
        newton_t_step = -thermal_residual / dv_dt
        is_triple_point = is_exact & (np.abs(newton_t_step) > _LATENT_HEAT_THRESHOLD * t)
        dt_dx = np.where(is_triple_point, 0.0, (target.imag / _COMPLEX_STEP - dv_dx) / dv_dt)
        dp_dt = state.gruneisen * state.rho * state.cv
        dp_dx = np.where(is_triple_point, 0.0, state.isothermal_modulus + dp_dt * dt_dx)
        # Past the temperature range a model may be unphysical, and its edge often settles the sign.
        t_min, t_max = self.domain.range
        is_settled = ~is_exact & np.where(newton_t_step < 0, t == t_min, t == t_max)
        is_settled &= problem.compute_residual(x.real, state.pressure, *args) * dp_dt * newton_t_step > 0
        pressure = state.pressure + np.where(is_settled, 0.0, dp_dt * t_step)
        slope = problem.compute_residual(x, pressure + 1j * _COMPLEX_STEP * dp_dx, *args).imag / _COMPLEX_STEP
        max_error = _MAX_GRUNEISEN * state.rho * state.cv * np.abs(newton_t_step)
        lower, residual, upper = (
            problem.compute_residual(x.real, pressure + k * max_error, *args) for k in (-1, 0, 1)
        )
        is_near = (np.abs(newton_t_step) < _MAX_JOINT_LOG_STEP * t) & (t_step * newton_t_step > 0)
        is_certain = is_exact | is_settled | is_near & (lower * upper > 0)
        has_ended = ~np.isfinite(pressure) | self.domain.detect_failure(torch.tensor(t + t_step)).numpy()
        is_ready = (is_certain | is_near & is_joint) & ~has_ended
        indices = active[is_ready]
        step, has_ended[is_ready] = self.advance_density(
            indices, *(v[is_ready] for v in (residual, slope, is_certain, is_exact))
        )
        log_step = np.clip((dt_dx / t)[is_ready] * step, -_MAX_PREDICTED_LOG_STEP, _MAX_PREDICTED_LOG_STEP)
        predicted = self.thermal[0, indices] * np.exp(np.nan_to_num(log_step))
        is_clipped = ((t >= t_min) & (t <= t_max))[is_ready] & ~self.converged[indices]
        predicted = np.where(is_clipped, np.clip(predicted, t_min, t_max), predicted)
        self.thermal[:, indices] = torch.stack(self.domain.start_search(torch.tensor(predicted))).numpy()
        return has_ended


def search_density(
    evaluate_state: Callable[[Array, Array], State],
    domain: SearchDomain,
    rho_max: float,
    problem: DensityProblem,
) -> tuple[Array, Array, Mask]:
    """Return x and T of the solutions of `problem`, and a mask of those that converged.

    `evaluate_state` takes rho and T. The search stays in the problem's bracket, extended up to `rho_max`.
    """
    search = _DensitySearch(domain, rho_max, problem)
    active = np.flatnonzero(np.isfinite(sum(problem.args)))
    for evaluation in range(_MAX_EVALUATIONS):
        if active.size == 0:
            break
        rho = problem.reference_rho[active] * np.exp(search.x[active])
        state = evaluate_state(rho, search.thermal[0, active])
        with np.errstate(all="ignore"):
            active = active[~search.take_step(active, state, evaluation < _JOINT_EVALUATIONS)]
    return search.x, search.thermal[0], search.converged
