"""Labelled samples of a target, and the bounds that keep each phase metastable outside its own states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from eosplug.core.reference_states import estimate_condensed_onset
from eosplug.core.state import Array
from eosplug.fitting.corrections.boundaries import DISTANCE_WEIGHTS
from eosplug.fitting.corrections.branches import ConfinedBranch
from eosplug.fitting.corrections.objective import FitTarget
from eosplug.fitting.corrections.phase_matching import (
    DOME,
    MIXTURE,
    Labels,
    TargetPhases,
    merge_condensed_phases,
    read_target_phases,
    segment_unlabelled_target,
)
from eosplug.fitting.corrections.training import TrainingSettings, sample_target
from eosplug.fitting.samples import ErrorScales, StateBox, find_common_box
from eosplug.models import Branch, Equilibrium, Model
from eosplug.models.equilibrium.model import VACUUM_DENSITY
from eosplug.models.jets import Jet, to_density_temperature

MIN_PHASE_SAMPLES = 20  # a phase with fewer gets no network
_OVERSAMPLING = 5  # candidates for each sample: a narrow phase needs them, and the rest are bounds
_MIN_CANDIDATE_COUNT = 5000
# Factors on rho and T by which samples exceed the range, since a tie line in range can end outside it.
_PADDING = (1.1, 1.15)
_EDGE_POINT_COUNT = 500  # on the least dense isochore, at which a dome is sought
_VAPOUR_DENSITY_RATIO = 1e-6  # samples reach this fraction of the condensed density if the range has a dome
_STRIP_DENSITY_RATIO = 0.7  # of the lowest condensed density: expanded states above it get more samples
_BOUNDARY_CLEARANCE = (0.006, 0.03)  # in ln V and ln T: a table's labels are unreliable nearer a boundary
# `Equilibrium` searches this far past the range, in compression, in tension and in temperature.
_SEARCH_FACTORS = (2.0, 0.85, 1.4)
_CONFINEMENT_FACTORS = (1.12, 1.5)  # on the densities and the highest temperature of a solid's states
_EXTERIOR_FRACTION = 0.1  # of the candidate count, on each side of the sampled densities
_COMPRESSION_CURVATURE_FRACTION = 0.5  # of the target's, in the lower bound above the maximum density
_METASTABILITY_MARGIN = 0.02  # the minimum excess free energy of a metastable phase, in units of T cv
_MARGIN_RAMP_RATE = 5  # the margin ramps up as rate * distance - offset, from the phase's stable samples
_MARGIN_RAMP_OFFSET = 0.5
_MIN_CURVATURE_FRACTION = 0.3  # of a positive curvature
_MAX_INSTABILITY_FACTOR = 3  # on a negative one
_SUPERCOOLED_ENTROPY_WEIGHT = 3e-5  # the relative error that a change in s by cv counts as
_MIN_CV_SCALE = 0.02  # of the typical cv: the bound on cv is relative to at least this
_MIN_MODULUS_FRACTION = 0.02  # of c^2, where one branch has to span a coexistence region


class PhaseSamples(NamedTuple):
    """States of a target, and exterior points that have the label and the scales of the nearest state."""

    phases: TargetPhases
    box: StateBox  # of the states
    jet: Jet  # at an exterior point, only x and z differ from the nearest state's, and z is a lower bound
    sample_weights: Tensor
    labels: Labels
    is_exterior: np.ndarray
    scales: ErrorScales

    @property
    def has_dome(self) -> bool:
        return bool((self.labels == DOME).any())

    def find_states(self, phase: int) -> Labels:
        """Return the indices of the states of `phase`."""
        return np.flatnonzero((self.labels == phase) & ~self.is_exterior)


def has_vapour_dome(target: Model, region: StateBox) -> bool:
    """Return whether `region` reaches below the cavitation density of `target`, or into its dome."""
    low, high = region.corners
    edge = torch.as_tensor(np.linspace([high[0], low[1]], high, _EDGE_POINT_COUNT))
    return region.rho[0] < (target.cavitation_density or 0.0) or bool(
        (read_target_phases(target, region).label_points(edge) == DOME).any()
    )


def find_sampling_box(base: Model, target: Model, region: StateBox) -> StateBox:
    """Return `region` with a margin, and with the vapour if it has a dome, within the target's range."""
    (rho_min, rho_max), (temperature_min, temperature_max) = region.rho, region.temperature
    rho_factor, temperature_factor = _PADDING
    if has_vapour_dome(target, region):
        rho_min = min(rho_min, _VAPOUR_DENSITY_RATIO * rho_max)
    else:
        rho_min = max(rho_min / rho_factor, target.cavitation_density or 0.0)
    return find_common_box(
        target,
        rho=(rho_min, min(rho_max * rho_factor, base.rho_range[1])),
        temperature=(temperature_min / temperature_factor, temperature_max * temperature_factor),
    )


def sample_phases(
    target: Model, box: StateBox, path_points: Array, settings: TrainingSettings, is_merged: bool
) -> PhaseSamples:
    """Sample and label `target` in `box`. With `is_merged`, its condensed phases count as one."""
    count = max(_OVERSAMPLING * settings.samples, _MIN_CANDIDATE_COUNT)
    boxes = _split_at_condensed_density(target, box)
    phases = read_target_phases(target, box)
    if len(phases.names) == 1 and not isinstance(target, Equilibrium):
        phases = segment_unlabelled_target(target, phases, boxes[0])
    if is_merged:
        phases = merge_condensed_phases(phases)
    parts = [(boxes[0], count)]
    if len(boxes) > 1:
        # A solid's network can dip just below the condensed densities, where the expanded box is sparse.
        rho = boxes[1].rho
        strip = StateBox((max(rho[0], _STRIP_DENSITY_RATIO * rho[1]), rho[1]), box.temperature)
        parts += [(boxes[1], count // 3), (strip, count // 8)]
    jets, weights = zip(
        *(sample_target(target, part, path_points, n, settings.seed) for part, n in parts), strict=True
    )
    states = concatenate_jets(jets)
    sample_weights = torch.cat(weights)
    labels = _label_with_clearance(phases, box, states.x, sample_weights > 1)
    exterior_x, nearest_x = _draw_exterior_points(
        target, boxes, bool((labels == DOME).any()), int(_EXTERIOR_FRACTION * count), settings.seed
    )
    nearest = box.evaluate_jet(target, nearest_x)
    bounds = nearest._replace(x=exterior_x, z=_compute_exterior_bound(nearest, exterior_x))
    return PhaseSamples(
        phases,
        box,
        concatenate_jets([states, bounds]),
        torch.cat([sample_weights, torch.ones_like(bounds.z)]),
        np.append(labels, phases.label_points(nearest_x)),
        np.arange(len(labels) + len(exterior_x)) >= len(labels),
        ErrorScales.from_target(concatenate_jets([states, nearest])),
    )


def concatenate_jets(jets: Sequence[Jet]) -> Jet:
    return Jet(*(torch.cat(fields) for fields in zip(*jets, strict=True)))


def _split_at_condensed_density(target: Model, box: StateBox) -> list[StateBox]:
    """Return the condensed part of `box` and, if it has one, the expanded part."""
    rho = estimate_condensed_onset(target)
    if target.cavitation_density or not box.rho[0] / _STRIP_DENSITY_RATIO < rho < box.rho[1]:
        return box.split_at_cavitation(target)
    return [StateBox((rho, box.rho[1]), box.temperature), StateBox((box.rho[0], rho), box.temperature)]


def _label_with_clearance(phases: TargetPhases, box: StateBox, x: Tensor, skip_clearance: Tensor) -> Labels:
    """Return the labels at `x`, with MIXTURE for a pure state near a boundary."""
    steps = torch.diag(torch.tensor(_BOUNDARY_CLEARANCE, dtype=x.dtype))
    labels, *neighbours = (phases.label_points(box.clip_points(x + step)) for step in (0.0, *steps, *-steps))
    return np.where(
        np.all(labels == neighbours, axis=0) | skip_clearance.numpy() | (labels < 0), labels, MIXTURE
    )


def _draw_exterior_points(
    target: Model, boxes: list[StateBox], has_dome: bool, count: int, seed: int
) -> tuple[Tensor, Tensor]:
    """Return points outside `boxes` at which `Equilibrium` evaluates branches, and the nearest inside."""
    rng = np.random.default_rng([seed, 2])
    compression, tension, temperature = np.log(_SEARCH_FACTORS)
    # Each strip is (box, axis, side, width).
    strips = [(boxes[0], 0, 0, compression)]
    if target.cavitation_density or not has_dome:
        strips.append((boxes[0], 0, 1, -tension))
    if has_dome:
        strips.append((boxes[-1], 0, 1, np.log(boxes[-1].rho[0] / VACUUM_DENSITY)))
    strips += [(box, 1, side, temperature) for box in boxes for side in (0, 1)]
    exterior, nearest = [], []
    for box, axis, side, width in strips:
        x = rng.uniform(*box.corners, size=(count // (1 + 2 * axis), 2))
        x[:, axis] = box.corners[side][axis]
        nearest.append(x.copy())
        x[:, axis] += (2 * side - 1) * width * rng.random(len(x)) ** 2
        exterior.append(x)
    return torch.as_tensor(np.vstack(exterior)), torch.as_tensor(np.vstack(nearest))


def _compute_exterior_bound(nearest: Jet, x: Tensor) -> Tensor:
    """Return a free energy at `x` below which a tie line would enter the range: the tangent in V.

    It is -inf at another temperature, where no tie line can affect a state in range.
    """
    strain = torch.expm1(x[:, 0] - nearest.x[:, 0])
    # Round-off can make the pressure of a cold vapour negative, and its tangent steep.
    slope = torch.where(strain > 1, -nearest.y[:, 0].abs(), nearest.y[:, 0])
    curvature = _COMPRESSION_CURVATURE_FRACTION * nearest.isothermal_sound_speed_squared * (strain < 0)
    return torch.where(
        x[:, 1] == nearest.x[:, 1], nearest.z + strain * (slope + curvature * strain / 2), -torch.inf
    )


def confine_branch(branch: Branch, samples: PhaseSamples, phase: int) -> ConfinedBranch:
    """Keep the solid `phase` from being stable far from its states, where its network extrapolates."""
    index = torch.as_tensor(samples.find_states(phase))
    rho, temperature = to_density_temperature(samples.jet.x[index]).values()
    rho_factor, temperature_factor = _CONFINEMENT_FACTORS
    rho_max = rho_factor * rho.max()
    return ConfinedBranch(
        branch,
        # At the edge of the samples, the phase continues as far as tie lines are sought.
        (rho.min() / rho_factor, rho_max * (_SEARCH_FACTORS[0] if rho_max > samples.box.rho[1] else 1)),
        temperature_factor * temperature.max(),
        float(samples.scales.energy[index].max()),
    )


def build_state_target(samples: PhaseSamples, phase: int, indices: Labels, include_energy: bool) -> FitTarget:
    """Match the states `indices`. Without `include_energy`, only the first one fixes the constant in A."""
    index = torch.as_tensor(indices)
    jet = samples.jet.select_points(index)
    scales = ErrorScales(*(scale[index] for scale in samples.scales))
    fit_target = FitTarget.from_samples(jet, samples.sample_weights[index], scales)
    fit_target.coefficients[2, 1:] *= include_energy
    local_cv = jet.temperature_cv.clamp(_MIN_CV_SCALE * scales.temperature_cv, scales.temperature_cv)
    local_cv = torch.where(torch.as_tensor(samples.labels[indices] == phase), local_cv, scales.temperature_cv)
    fit_target.penalty_weights[1] *= scales.temperature_cv / local_cv
    fit_target.lower_bounds[1] = _MIN_CURVATURE_FRACTION * local_cv
    fit_target.lower_bounds[0] = torch.maximum(
        _MIN_CURVATURE_FRACTION * jet.isothermal_sound_speed_squared,
        _MIN_MODULUS_FRACTION * jet.sound_speed_squared,
    )
    return fit_target


def build_bound_target(
    samples: PhaseSamples, phase: int, source: Jet, exterior_energy: Tensor, include_energy: bool
) -> FitTarget:
    """Constrain `phase` at every point: match its own states, and elsewhere keep it above the target.

    Args:
        samples: The target.
        phase: The label of the phase.
        source: The phase before its network is added, at the points of `samples`.
        exterior_energy: The free energy of the phases fitted so far, at their exterior points, or -inf.
        include_energy: As for `build_state_target`.
    """
    x = samples.jet.x.numpy() * DISTANCE_WEIGHTS
    distance = torch.as_tensor(cKDTree(x[samples.find_states(phase)]).query(x)[0])
    ramp = (_MARGIN_RAMP_RATE * distance - _MARGIN_RAMP_OFFSET).clamp(0.0, 1.0)
    labels, is_exterior = torch.as_tensor(samples.labels), torch.as_tensor(samples.is_exterior)
    is_own = labels == phase
    is_matched = is_own & ~is_exterior
    is_other = (labels >= 0) & ~is_own
    temperature_cv = samples.scales.temperature_cv
    is_fluid = phase == len(samples.phases.names) - 1
    # The vapour's states are sparse, so beside the dome its distance from them is overestimated.
    margin = _METASTABILITY_MARGIN * temperature_cv * ramp * (is_other if is_fluid else ~is_own)
    bound = torch.maximum(samples.jet.z, exterior_energy) + margin
    is_bounded = bound.isfinite()

    fit_target = build_state_target(samples, phase, np.arange(len(x)), include_energy)
    fit_target.one_sided[:] = ~is_matched
    fit_target.coefficients[:, ~is_matched] = 0.0
    fit_target.coefficients[0, :, 0] = (is_bounded & ~is_matched) / samples.scales.energy
    if is_fluid:
        # The supercooled fluid enters a table's cold curve, so its entropy stays near the source's.
        weight = _SUPERCOOLED_ENTROPY_WEIGHT * (is_other & ~is_exterior & (ramp == 1)) / temperature_cv
        fit_target.coefficients[1:, :, 2] += torch.stack([weight, -weight])
    # Far from its own states a phase may be unstable, and in the dome it may be so mechanically.
    fit_target.penalty_weights[0] *= is_own | (ramp == 0) & (labels != DOME)
    fit_target.penalty_weights[1] *= is_own | (ramp < 1) | is_fluid & ~is_exterior
    curvatures = torch.stack([source.isothermal_sound_speed_squared, source.temperature_cv])
    return fit_target._replace(
        jet=samples.jet._replace(
            z=torch.where(is_bounded, bound, 0.0), y=torch.where(is_matched[:, None], samples.jet.y, source.y)
        ),
        lower_bounds=torch.where(
            is_own,
            fit_target.lower_bounds * torch.where(is_exterior, _MIN_CURVATURE_FRACTION, 1.0),
            torch.minimum(_MIN_CURVATURE_FRACTION * curvatures, _MAX_INSTABILITY_FACTOR * curvatures),
        ),
    )
