"""The bracketed Newton search for the temperature at a given energy or entropy. ONNX graphs trace it too."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from eosplug.core.material import RANGE_SEARCH_FACTOR

MAX_SEARCH_STEPS = 200
_NEWTON_TOLERANCE = 1e-10  # in ln T
_BREAKPOINT_OFFSET = 2e-13  # relative: more than the round-off in locating a temperature interval
_BRACKET_TOLERANCE = 3 * _BREAKPOINT_OFFSET  # relative width of a bracket that has closed on a discontinuity
_DISCONTINUITY_OFFSET = 1e-11  # relative, to the hot side of that discontinuity
_INITIAL_LOG_STEP = 1e3  # so large that it never rejects the first Newton step
_MAX_LOG_STEP = 3.0  # of a Newton step up in ln T, since cv may grow by orders of magnitude
_MIN_LOG_STEP = 1e-15  # keeps the step of an active search nonzero
_LIMIT_TOLERANCE = 1e-9  # relative distance from the search limits that counts as failure
_OUTER_BREAKPOINT_COUNT = 4  # between an end of the range and its search limit
_SHORT_STEP_FRACTION = 0.25  # of the bracket
_MAX_SHORT_LOG_STEP = 0.05
_MAX_PROPOSAL_FACTOR = 2.0  # in T, for a rejected Newton step that selects a breakpoint


class TemperatureSearch(NamedTuple):
    """The state of a search."""

    temperature: Tensor
    low: Tensor
    high: Tensor
    log_step: Tensor  # the last step in ln T; zero once the search has ended


def compute_logarithmic_secant(temperature: Tensor, residual: Tensor, derivative: Tensor) -> Tensor:
    """Return the slope with which a Newton step in T equals that in ln T, in which entropy is near linear."""
    log_step = (-residual / (temperature * derivative)).clamp(max=_MAX_LOG_STEP)
    return torch.where(log_step == 0, derivative, -residual / (temperature * log_step.expm1()))


class SearchDomain:
    """A temperature range, its wider search limits, and the breakpoints that are tried before bisection.

    A search that ends on a discontinuity or a limit takes a few steps with breakpoints, and 45 without.

    Args:
        temperature_range: The model's (low, high) range.
        discontinuities: The temperatures at which energy and entropy may jump along an isochore.
    """

    def __init__(self, temperature_range: tuple[float, float], discontinuities: Iterable[float]) -> None:
        self.range = low, high = temperature_range
        self.limits = low / RANGE_SEARCH_FACTOR, high * RANGE_SEARCH_FACTOR
        factors = [
            RANGE_SEARCH_FACTOR ** (k / _OUTER_BREAKPOINT_COUNT) for k in range(_OUTER_BREAKPOINT_COUNT)
        ]
        points = [*(low / factor for factor in factors), *(high * factor for factor in factors)]
        points += [
            t * (1 + sign * _BREAKPOINT_OFFSET) for t in (*discontinuities, *self.limits) for sign in (-1, 1)
        ]
        self._breakpoints = torch.tensor(sorted(points), dtype=torch.float64)

    def start_search(self, guess: Tensor) -> TemperatureSearch:
        values = (*self.limits, _INITIAL_LOG_STEP)
        return TemperatureSearch(guess, *(torch.full_like(guess, value) for value in values))

    def advance_search(
        self, search: TemperatureSearch, residual: Tensor, derivative: Tensor
    ) -> TemperatureSearch:
        """Take one step toward the zero of an increasing `residual`, given its `derivative` in T.

        At a triple point the residual jumps at fixed temperature, and the search ends on the hot side.
        """
        is_irregular, *proposal = self.propose_step(search, residual, derivative)
        indices = is_irregular.nonzero(as_tuple=True)
        revised = self.revise_step(*(values[indices] for values in (search.temperature, *proposal)))
        t, low, high, log_step, _ = proposal
        return TemperatureSearch(
            t.index_put(indices, revised[0]), low, high, log_step.index_put(indices, revised[1])
        )

    def propose_step(self, search: TemperatureSearch, residual: Tensor, derivative: Tensor) -> list[Tensor]:
        """Return where `revise_step` is needed, the search after a Newton step, and if that is accepted."""
        current = search.temperature
        low = torch.where(residual < 0, current, search.low)
        high = torch.where(residual < 0, search.high, current)
        newton = current - residual / derivative
        log_step = (newton / current).log().abs()
        # Across a phase boundary the steps may grow. A short one is still better than halving a wide bracket.
        short_log_step = ((high / low - 1) * _SHORT_STEP_FRACTION).clamp(max=_MAX_SHORT_LOG_STEP)
        is_accepted = (
            (newton > low) & (newton < high) & (log_step < short_log_step.maximum(search.log_step / 2))
        )
        is_regular = is_accepted & (log_step >= _NEWTON_TOLERANCE) & (newton == newton.clamp(*self.range))
        return [~is_regular, newton, low, high, log_step, is_accepted]

    def revise_step(
        self,
        current: Tensor,
        newton: Tensor,
        low: Tensor,
        high: Tensor,
        log_step: Tensor,
        is_accepted: Tensor,
    ) -> list[Tensor]:
        """Return T and `log_step` for a proposal that is rejected, leaves the range or ends the search."""
        trial = torch.where(is_accepted, newton, self._split_bracket(low, high, current, newton))
        # Leave the range only from its edge: outside it, a fitted model need not be monotonic.
        is_inside = (current > self.range[0]) & (current < self.range[1])
        trial = torch.where(is_inside, trial.clamp(*self.range), trial)
        is_converged = log_step < _NEWTON_TOLERANCE
        is_closed = high < low * (1 + _BRACKET_TOLERANCE)
        return [
            torch.where(
                is_converged, newton, torch.where(is_closed, high * (1 + _DISCONTINUITY_OFFSET), trial)
            ),
            torch.where(is_converged | is_closed, 0.0, (trial / current).log().abs() + _MIN_LOG_STEP),
        ]

    def detect_failure(self, temperature: Tensor) -> Tensor:
        """Whether a search ended at the `limits`, so that no state matches."""
        return (temperature < self.limits[0] * (1 + _LIMIT_TOLERANCE)) | (
            temperature > self.limits[1] * (1 - _LIMIT_TOLERANCE)
        )

    def _split_bracket(self, low: Tensor, high: Tensor, current: Tensor, newton: Tensor) -> Tensor:
        """Return the breakpoint in the bracket that is nearest to `newton`, or else the bracket's middle."""
        proposal = newton.clamp(current / _MAX_PROPOSAL_FACTOR, current * _MAX_PROPOSAL_FACTOR).clamp(
            low, high
        )
        index = torch.searchsorted(self._breakpoints, proposal).clamp(1, len(self._breakpoints) - 2)
        below, at_or_above, above = (self._breakpoints[index + offset] for offset in (-1, 0, 1))
        above = torch.where(at_or_above > low, at_or_above, above)
        has_below, has_above = ((point > low) & (point < high) for point in (below, above))
        prefers_below = has_below & ~(has_above & (above * below < proposal * proposal))
        return torch.where(prefers_below, below, torch.where(has_above, above, (low * high).sqrt()))
