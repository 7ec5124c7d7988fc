"""The energy of mixtures as polynomials in temperature, for a search that evaluates no branch there."""

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

from eosplug.models.derivatives import compute_thermal_derivatives
from eosplug.models.equilibrium import stages
from eosplug.models.equilibrium.model import Equilibrium
from eosplug.models.equilibrium.tie_lines import evaluate_horner
from eosplug.models.model import to_float64_tensor

_NODE_COUNT = 12
_NODES = to_float64_tensor(chebyshev.chebpts1(_NODE_COUNT))
_TO_CHEBYSHEV = to_float64_tensor(np.linalg.inv(chebyshev.chebvander(_NODES.numpy(), _NODE_COUNT - 1)))
_TO_MONOMIALS = to_float64_tensor(
    [np.pad(chebyshev.cheb2poly(row), (0, _NODE_COUNT))[:_NODE_COUNT] for row in np.eye(_NODE_COUNT)]
).T
# Errors are last Chebyshev coefficients, relative to T cv.
_TARGET_ERROR = 3e-12
_MAX_ERROR = 1e-7
_MAX_SPLIT_COUNT = 12  # of the cells above the target, the worst are split
_SEGMENT_COUNT = 12  # of a cell that is split
_DIFFERENCE_STEP = 1e-7  # relative, in T


class MixtureEnergy:
    """On a tie line, e = intercept(T) + slope(T) rho_low(T) / rho, with polynomials in each cell.

    The error is typically 1e-13. Outside the cells, and where the polynomials do not converge, e is NaN.
    """

    def __init__(self, model: Equilibrium) -> None:
        self._tie_lines = model._tie_lines
        cell, tie_line_index = self._tie_lines.list_tie_lines()
        counts = torch.ones_like(cell)
        _, errors = _fit_segments(model, cell, tie_line_index, counts)
        worst = errors.argsort(descending=True)[:_MAX_SPLIT_COUNT]
        counts[worst[errors[worst] > _TARGET_ERROR]] = _SEGMENT_COUNT
        self._polynomials, errors = _fit_segments(model, cell, tie_line_index, counts)
        self._polynomials[:, errors > _MAX_ERROR] = torch.nan
        # By cell and tie line: the number of segments, and the index of the first.
        self._counts, self._starts = (
            cell.new_zeros(int(cell.max()) + 1, self._tie_lines.max_count)
            .index_put((cell, tie_line_index), values)
            .flatten()
            .double()
            for values in (counts, counts.cumsum(0) - counts)
        )

    def compute_energy(self, rho: Tensor, t: Tensor, cell: Tensor, tie_line_index: Tensor) -> list[Tensor]:
        """Return e and cv of states that lie on the given tie lines."""
        tie_lines = self._tie_lines
        index = (cell * tie_lines.max_count + tie_line_index).clamp(max=len(self._counts) - 1)
        count = self._counts[index]
        z = tie_lines.compute_cell_coordinate(cell, torch.stack([t, t * (1 + _DIFFERENCE_STEP)]))
        position = (z + 1) * count
        segment = torch.minimum(position[0] / 2, count - 1).floor().clamp(min=0.0)
        entry = (self._starts[index] + segment).long()
        z = (position - (2 * segment + 1))[:, None]  # [temperature, 1, state]
        intercept, slope, log_rho_low = evaluate_horner(self._polynomials, entry, z).permute(2, 1, 0)
        energy, hotter = intercept + slope * log_rho_low.exp() / rho
        is_covered = (t > tie_lines.limits[0]) & (t < tie_lines.limits[1])
        return [torch.where(is_covered, energy, torch.nan), (hotter - energy) / (t * _DIFFERENCE_STEP)]


def _fit_segments(
    model: Equilibrium, cell: Tensor, tie_line_index: Tensor, counts: Tensor
) -> tuple[Tensor, Tensor]:
    """Fit `counts` equal segments of each cell. Return [power, segment, field] and each segment's error."""
    segment = torch.cat([torch.arange(count) for count in counts.tolist()])
    cell, tie_line_index, counts = (x.repeat_interleave(counts) for x in (cell, tie_line_index, counts))
    t = model._tie_lines.compute_temperature(cell, (_NODES[:, None] + 2 * segment + 1) / counts - 1).flatten()
    mixture, rho_low, rho_high = stages.build_tie_line(
        model, t, cell.repeat(_NODE_COUNT), tie_line_index.repeat(_NODE_COUNT)
    )
    low, high = (compute_thermal_derivatives(mixture, rho, t) for rho in (rho_low, rho_high))
    energy_low, energy_high = (x.a - t * x.a_t for x in (low, high))
    slope = (energy_low - energy_high) / (1 - rho_low / rho_high)
    fields = [energy_high - slope * rho_low / rho_high, slope, rho_low.log()]
    values = torch.stack(fields, dim=-1).reshape(_NODE_COUNT, -1, len(fields))
    series = torch.tensordot(_TO_CHEBYSHEV, values - values[0], 1)
    polynomials = torch.tensordot(_TO_MONOMIALS, series, 1)
    polynomials[0] += values[0]
    intercept_error, slope_error, _ = series[-1].abs().unbind(1)
    max_ratio = (values[..., 2].amax(0).exp() / model.rho_range[0]).clamp(max=1.0)  # of rho_low / rho
    scale = (t * t * high.a_tt).abs().reshape(_NODE_COUNT, -1).amax(0)
    return polynomials, ((intercept_error + slope_error * max_ratio) / scale).nan_to_num(torch.inf)
