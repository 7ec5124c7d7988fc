"""The training of one phase: its backbone first, and then the backbone and the perceptron together."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eosplug.fitting.tables.coexistence import build_transition_term, build_vapour_term
from eosplug.fitting.tables.constraints import UNSTABLE_MARGIN, ActiveSet, Collocation
from eosplug.fitting.tables.data import TableData
from eosplug.fitting.tables.initialization import initialize_phase
from eosplug.fitting.tables.network import PhaseNetwork
from eosplug.fitting.tables.objective import LinearTerm, Prior, minimize_linear_terms
from eosplug.fitting.tables.terms import (
    MAX_BATCH_SIZE,
    build_ambient_terms,
    build_node_term,
    build_reference_term,
)
from eosplug.models.derivatives import Branch
from eosplug.optimize.levenberg_marquardt import make_progress_bar

# Residuals are in units of their tolerances.
_BOOST_QUANTILE = 0.7  # a node is drawn more often by its error over this quantile
_MAX_BOOST = 4.0
_OUTLIER_QUANTILE = 0.95
_OUTLIER_FACTOR = 10.0  # on that quantile of the error in P: a node beyond it is a defect
_MIN_OUTLIER = 20.0
_ENERGY_CONFLICT = 12.0  # an error in e beyond this is the table's, and yields to P
_TRANSITION_CONFLICT = 4.0  # a median error on a transition beyond this makes e yield to it
_YIELD_FACTOR = 0.25  # on the weight of e, in each round with that conflict
_MIN_ENERGY_WEIGHT = 0.015
_REFERENCE_POINT_COUNT = 200
_CONVERGED_ERROR = 0.3  # at `_CONVERGED_QUANTILE`, which ends a stage
_CONVERGED_QUANTILE = 0.99
_FALSE_PHASE_MARGIN = -2.0  # of the bounds on A far from a boundary
_REPAIR_FACTOR = 0.6  # on the data in each round of repair, so that the bounds prevail
_SMALL_PHASE_NODE_COUNT = 300  # a smaller phase needs half the rounds
_MAX_ORDER_ROUND_COUNT = 3  # of repair, after which only stability is sought
_INITIAL_DAMPING = 1e-2
_DAMPING_GROWTH = 10.0  # from one round to the next


class Stage(NamedTuple):
    """Rounds of Levenberg-Marquardt steps, each on a new batch of nodes."""

    round_count: int
    steps: int
    batch_size: int
    outlier: float  # the residual beyond which the cost is linear


_START_STAGE = Stage(2, 40, 1200, 30.0)  # the nodes alone
_BACKBONE_STAGE = Stage(3, 20, 1600, 5.0)
_JOINT_STAGES = Stage(6, 20, 2400, 3.0), Stage(4, 12, MAX_BATCH_SIZE, 2.0)
_REPAIR_STAGE = Stage(10, 5, 2400, 2.0)  # until no bound is violated


class PhaseTrainer:
    """Trains the network of the phase `index`, which is `network`."""

    def __init__(
        self, data: TableData, collocation: Collocation, index: int, rng: np.random.Generator
    ) -> None:
        self._data = data
        self._index = index
        self._rng = rng
        self._nodes = build_node_term(data, index, rng)
        self._reference = build_reference_term(data, collocation, index)
        self._ambient = build_ambient_terms(data, index)
        self.network, self._prior, self._perceptron = initialize_phase(data, index, rng)
        self._damping = _INITIAL_DAMPING
        self._energy_weight = 1.0
        self._fitted: Mapping[int, Branch] = {}
        self._bounds: list[ActiveSet] = []

    def set_constraints(self, collocation: Collocation, fitted: Mapping[int, Branch]) -> None:
        """Hold the phase stable at the points of `collocation`, and in equilibrium with those `fitted`."""
        self._fitted = {index: branch for index, branch in fitted.items() if index != self._index}
        stability = collocation.build_stability_bounds(self._index)
        far, near = collocation.build_order_bounds(self._index, self._fitted)
        self._bounds = [
            *(ActiveSet(bound, UNSTABLE_MARGIN) for bound in stability),
            ActiveSet(far, _FALSE_PHASE_MARGIN),
            ActiveSet(near, -np.inf),
        ]

    def train_network(self) -> None:
        for _ in range(_START_STAGE.round_count):
            self._take_steps(
                _START_STAGE, self._draw_data_terms(_START_STAGE, self._compute_errors()), self._prior
            )
        for _ in self._count_rounds(_BACKBONE_STAGE):
            self._update_bounds()
            self._run_round(_BACKBONE_STAGE, self._compute_errors(), self._build_transition_term())
        self.network = PhaseNetwork(
            self.network.architecture, torch.cat([self.network.weights, self._perceptron])
        )
        for stage in _JOINT_STAGES:
            for _ in self._count_rounds(stage):
                is_feasible = self._update_bounds()
                errors = self._compute_errors()
                transitions = self._build_transition_term()
                if transitions.compute_residuals(self.network).abs().median() > _TRANSITION_CONFLICT:
                    self._energy_weight = max(_YIELD_FACTOR * self._energy_weight, _MIN_ENERGY_WEIGHT)
                elif is_feasible and errors.quantile(_CONVERGED_QUANTILE) < _CONVERGED_ERROR:
                    break
                self._run_round(stage, errors, transitions)
        self.repair_violations()

    def repair_violations(self) -> None:
        """Change the network as little as possible at the nodes and transitions, until every bound holds.

        The targets are the network's own values, because the table's would pull it into new violations.
        """
        for count in self._count_rounds(_REPAIR_STAGE):
            if count == _MAX_ORDER_ROUND_COUNT:  # an order that still fails comes from wrong labels
                self._bounds[-2] = ActiveSet(LinearTerm.create_empty(), 0.0)
            if self._update_bounds():
                return
            terms = self._draw_terms(_REPAIR_STAGE, self._compute_errors(), self._build_transition_term())
            anchors = [term.anchor_at(self.network).scale_by(_REPAIR_FACTOR**count) for term in terms]
            bounds = [bound.get_term() for bound in self._bounds[:-1]]
            self._take_steps(
                _REPAIR_STAGE,
                [*anchors, *bounds, *self._ambient],
                self._prior._replace(mean=self.network.weights),
            )

    def _count_rounds(self, stage: Stage) -> Iterable[int]:
        is_shortened = stage in _JOINT_STAGES and self._nodes.point_count < _SMALL_PHASE_NODE_COUNT
        return make_progress_bar(
            stage.round_count // (1 + is_shortened), self._data.segmentation.names[self._index]
        )

    def _update_bounds(self) -> bool:
        """Choose the active points of each bound, and return whether all bounds hold."""
        results = [bound.update_points(self.network) for bound in self._bounds]
        return all(results)

    def _build_transition_term(self) -> LinearTerm:
        """Return the errors at the transitions, without those far larger than the remainder."""
        term = build_transition_term(self._data, self._index, self.network, self._fitted)
        errors = term.compute_residuals(self.network)[0].abs()
        return term.select_points(errors < max(_MIN_OUTLIER, _OUTLIER_FACTOR * float(errors.median())))

    def _draw_terms(self, stage: Stage, errors: Tensor, transitions: LinearTerm) -> list[LinearTerm]:
        fluid = self._fitted.get(self._data.fluid_index)
        vapour = build_vapour_term(self._data, self._index, self.network, fluid)
        return [*self._draw_data_terms(stage, errors), vapour, transitions]

    def _run_round(self, stage: Stage, errors: Tensor, transitions: LinearTerm) -> None:
        *bounds, near_bound = (bound.get_term() for bound in self._bounds)
        terms = [*self._draw_terms(stage, errors, transitions), near_bound.scale_by(self._energy_weight)]
        self._take_steps(stage, [*terms, *bounds, *self._ambient], self._prior)

    def _compute_errors(self) -> Tensor:
        return self._nodes.compute_residuals(self.network).abs()

    def _draw_data_terms(self, stage: Stage, errors: Tensor) -> list[LinearTerm]:
        """Draw a batch of nodes, in favour of large `errors` [(PV, e), node] that are no defects."""
        weights = torch.ones_like(errors)
        if stage.outlier < _BACKBONE_STAGE.outlier:
            weights[1] = self._energy_weight / (1 + (errors[1] / _ENERGY_CONFLICT) ** 2)
            limit = max(_MIN_OUTLIER, _OUTLIER_FACTOR * float(errors[0].quantile(_OUTLIER_QUANTILE)))
            weights[:, errors[0] > limit] = 0
        worst = (weights * errors).amax(0)
        probability = 1 + (worst / worst.quantile(_BOOST_QUANTILE)).nan_to_num().clamp(max=_MAX_BOOST).numpy()
        batch = self._rng.choice(
            len(worst), min(stage.batch_size, len(worst)), False, probability / probability.sum()
        )
        points = self._rng.permutation(self._reference.point_count)[:_REFERENCE_POINT_COUNT]
        reference_weights = weights.new_tensor([[self._energy_weight], [1.0], [self._energy_weight]])
        return [
            self._nodes.scale_by(weights).select_points(torch.as_tensor(batch)),
            self._reference.select_points(torch.as_tensor(points)).scale_by(reference_weights),
        ]

    def _take_steps(self, stage: Stage, terms: list[LinearTerm], prior: Prior) -> None:
        damping = min(_DAMPING_GROWTH * self._damping, _INITIAL_DAMPING)
        self.network, self._damping = minimize_linear_terms(
            self.network, terms, prior, stage.steps, damping, stage.outlier
        )
