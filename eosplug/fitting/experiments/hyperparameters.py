"""Select the prior's width and the outliers by maximising the evidence.

With a fixed prior, a large model error is attributed to measurement scatter, and the bands undercover.
"""

import numpy as np

from eosplug.core.state import Array
from eosplug.fitting.experiments.linear import Estimate, LinearizedProblem
from eosplug.fitting.experiments.modes import AMBIENT_COLD, COLD, MELTING, ROW_COUNT, THERMAL

# Rows of weights that share a prior, and the factors by which it may be widened.
_PRIOR_FACTORS = (
    ([COLD, AMBIENT_COLD], (3.0, 10.0, 30.0, 100.0)),
    ([THERMAL], (3.0, 10.0)),
    ([MELTING], (3.0,)),
)
_WIDENING_PENALTY = 2.0  # in ln(evidence)
_TIE_MARGIN = 2.0  # in ln(evidence), within which the wider of two widened priors is taken
_OUTLIER_PENALTY = 4.0  # in ln(evidence), beside ln(row count) for the choice of the row
_MIN_OUTLIER_RESIDUAL = 0.02  # relative to the scale of the series
_MAX_FAILED_STEPS = 3  # one outlier masks another, so the search continues past steps that gain nothing
_MAX_OUTLIER_STEPS = 20
_MIN_ROWS_PER_OUTLIER = 4


def select_estimate(problem: LinearizedProblem, min_prior: Array | None = None) -> Estimate:
    """Return the estimate with the highest penalised evidence, over the priors and the sets of outliers.

    The prior is no narrower than `min_prior`, which keeps successive Gauss-Newton steps from oscillating.
    """
    best = _select_outliers(problem, np.ones_like(problem.weights) if min_prior is None else min_prior)
    for rows, factors in _PRIOR_FACTORS:
        prior = best.prior.reshape(ROW_COUNT, -1).copy()
        candidates = [best]
        for factor in [factor for factor in factors if factor > prior[rows].max()]:
            prior[rows] = factor
            candidates.append(_select_outliers(problem, prior.flatten()))
        best_candidate = max(candidates, key=_score_estimate)
        if best_candidate is not best:
            # A prior that is too narrow loses coverage; one that is too wide loses little precision.
            threshold = _score_estimate(best_candidate) - _TIE_MARGIN
            best = [candidate for candidate in candidates if _score_estimate(candidate) >= threshold][-1]
    return best._replace(evidence=_score_estimate(best))


def _score_estimate(estimate: Estimate) -> float:
    widths = estimate.prior.reshape(ROW_COUNT, -1)[:, 0]
    widened_count = sum(widths[rows[0]] > 1 for rows, _ in _PRIOR_FACTORS)
    outlier_cost = sum(
        np.count_nonzero(errors) * (_OUTLIER_PENALTY + np.log(len(errors)))
        for errors in estimate.outlier_errors
    )
    return float(estimate.evidence - _WIDENING_PENALTY * widened_count - outlier_cost)


def _select_outliers(problem: LinearizedProblem, prior: Array) -> Estimate:
    """Mark the worst rows step by step, and return the best estimate on that path."""
    best = latest = problem.estimate_weights(prior, [np.zeros(len(series.rows)) for series in problem.series])
    failed_steps = 0
    for _ in range(_MAX_OUTLIER_STEPS):
        outlier_errors = _mark_worst_rows(problem, latest)
        if outlier_errors is None or failed_steps == _MAX_FAILED_STEPS:
            break
        latest = problem.estimate_weights(prior, outlier_errors)
        improved = _score_estimate(latest) > _score_estimate(best)
        if improved:
            best = latest
            failed_steps = 0
        else:
            failed_steps += 1
    return best


def _mark_worst_rows(problem: LinearizedProblem, estimate: Estimate) -> list[Array] | None:
    """Return the outliers' errors with the worst row added, or None if no other row can be an outlier.

    An outlier's error is its leave-one-out residual. At most a quarter of a series is marked.
    """
    marked = []
    scores = []
    for series, residuals, score, errors in zip(
        problem.series, estimate.deleted_residuals, estimate.studentized, estimate.outlier_errors, strict=True
    ):
        eligible = (errors == 0) & (np.abs(residuals) > _MIN_OUTLIER_RESIDUAL * series.scale)
        is_below_limit = np.count_nonzero(errors) < len(errors) // _MIN_ROWS_PER_OUTLIER
        scores.append(np.abs(score) * eligible * is_below_limit)
        marked.append(np.where(errors > 0, np.abs(residuals), 0.0))
    worst_series = int(np.argmax([score.max() for score in scores]))
    if not scores[worst_series].any():
        return None
    row = np.argmax(scores[worst_series])
    marked[worst_series][row] = abs(estimate.deleted_residuals[worst_series][row])
    return marked
