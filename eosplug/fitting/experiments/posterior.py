"""The posterior of the modes' weights, its credible bands, and the report of a fit to experiments."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.stats import norm

from eosplug.core.atomic_write import PathLike, write_atomically
from eosplug.core.errors import EosError
from eosplug.core.state import Array
from eosplug.fitting.experiments.linear import compute_max_chi_rms
from eosplug.fitting.experiments.observables import Prediction
from eosplug.models import register_type

_MIN_PLOT_SHIFT = 0.003  # of a curve's range; a point nearer the curve's conditions is plotted as measured


class Band(NamedTuple):
    """A prediction with its central credible interval, in the unit of the predicted quantity.

    Attributes:
        value: The prediction at the most probable weights.
        low: The lower bound of the interval.
        high: The upper bound of the interval.
    """

    value: Array
    low: Array
    high: Array


def compute_band(prediction: Prediction, covariance: Array, level: float) -> Band:
    """Propagate the weights' `covariance` linearly to a central interval of probability `level`."""
    if not 0 < level < 1:
        raise EosError(f"A band's level must lie between 0 and 1, such as 0.9, not {level!r}.")
    half_width = norm.ppf((1 + level) / 2) * np.sqrt(
        ((prediction.jacobian @ covariance) * prediction.jacobian).sum(1)
    )
    return Band(prediction.value, prediction.value - half_width, prediction.value + half_width)


@register_type("experiment-report")
@dataclass(frozen=True)
class Posterior:
    """The report of `fit_experiments`: the Laplace approximation of the posterior, and the residuals.

    Values are in SESAME units.

    Attributes:
        title: The name of the result.
        weights: The most probable weights of the modes.
        covariance: The posterior covariance of `weights`.
        series: For each label, the arrays "x", "measured", "error", "before" and "after", and whether its
            errors were "estimated".
        notes: Warnings about the data and the base, such as outliers.
        curves: For "Hugoniot" and "isotherm", the abscissa, the base's values and a 90% `Band`.
        ambient_density: The ambient density "before" and "after" the fit, in g/cm^3.
        parameters: The names of the model's parameters, if the weights are the logarithms of factors on
            them instead of the weights of modes.
    """

    title: str
    weights: Array
    covariance: Array
    series: dict[str, dict[str, Any]]
    notes: list[str]
    curves: dict[str, list[Array]] = field(default_factory=dict)
    ambient_density: dict[str, float] = field(default_factory=dict)
    parameters: list[str] = field(default_factory=list)

    def draw_weights(self, count: int, seed: int) -> Array:
        """Return `count` weight vectors drawn from the posterior with the random `seed`."""
        return np.random.default_rng(seed).multivariate_normal(
            self.weights, self.covariance, count, method="eigh"
        )

    def as_dict(self) -> dict[str, Any]:
        """Return the statistics for JSON. "misfit" is the RMS of residual / error, ideally about 1."""

        def compute_statistics(series: dict[str, Any]) -> dict[str, Any]:
            residuals = {stage: series[stage] - series["measured"] for stage in ("before", "after")}
            return (
                {"points": len(series["measured"]), "errors": "estimated" if series["estimated"] else "given"}
                | {f"rms_{stage}": _compute_rms(residual) for stage, residual in residuals.items()}
                | {"misfit": _compute_rms(residuals["after"] / series["error"])}
            )

        series = {label: compute_statistics(series) for label, series in self.series.items()}
        return {
            "title": self.title,
            "series": series,
            "ambient_density": self.ambient_density,
            "notes": self.notes,
        }

    def text(self) -> str:
        """Return the statistics as a plain-text table, followed by the notes."""
        lines = [self.title, f"{'':24}points  errors     RMS residual (SESAME units)  misfit"]
        row = "{points:6}  {errors:9}  {rms_before:11.3g} -> {rms_after:<12.3g}{misfit:7.2f}"
        for label, statistics in self.as_dict()["series"].items():
            warning = "  too large, so the errors were widened" * bool(
                statistics["misfit"] > compute_max_chi_rms(statistics["points"])
            )
            lines.append(f"{label:24}{row.format(**statistics)}{warning}")
        lines.append("Ambient density: {before:.5g} -> {after:.5g} g/cm^3".format(**self.ambient_density))
        return "\n".join([*lines, *self.notes])

    def plot(self, path: PathLike) -> None:
        """Plot the Hugoniot and the room-temperature isotherm with their bands, and all residuals.

        Args:
            path: The image file to write. Its suffix selects the format.
        """
        figure = Figure(figsize=(14, 4.5), layout="constrained")
        *axes, residual_axis = figure.subplots(1, 3)
        labels = [("particle speed (km/s)", "shock speed (km/s)"), ("density (g/cm³)", "pressure (GPa)")]
        data = [self.series.get(label) for label in ("Hugoniot shock speed", "isotherm pressure")]
        for axis, (title, curve), (x_label, y_label), points in zip(
            axes, self.curves.items(), labels, data, strict=True
        ):
            x, before, value, low, high = curve
            axis.plot(x, before, "C3--", label="base")
            axis.plot(x, value, "C0", label="corrected")
            axis.fill_between(x, low, high, color="C0", alpha=0.3, label="90% band")
            if points:
                # A porous shot or a hot point belongs to another curve, so plot its residual about this one.
                shift = np.interp(points["x"], x, value, np.nan, np.nan) - points["after"]
                is_shifted = np.abs(shift) > _MIN_PLOT_SHIFT * np.ptp(value)
                plotted = points["measured"] + np.where(is_shifted, shift, 0.0)
                for rows, style, label in (
                    (~is_shifted, "k.", "data"),
                    (is_shifted, "C1x", "data, moved to this curve"),
                ):
                    if rows.any():
                        errorbar_data = points["x"][rows], plotted[rows], points["error"][rows]
                        axis.errorbar(*errorbar_data, fmt=style, markersize=4, linewidth=0.5, label=label)
            axis.set(title=title, xlabel=x_label, ylabel=y_label)
            axis.legend()
        for label, series in self.series.items():
            order = np.argsort(series["x"])
            normalized = (series["measured"] - series["after"]) / series["error"]
            residual_axis.plot(np.linspace(0, 1, len(order)), normalized[order], ".", label=label)
        residual_axis.set(title="residuals", xlabel="weakest to strongest loading", ylabel="residual / error")
        residual_axis.axhline(0, color="0.5", linewidth=0.8)
        residual_axis.legend(loc="upper left", bbox_to_anchor=(1, 1))
        figure.suptitle(self.title, parse_math=False)
        with write_atomically(path) as temporary:
            figure.savefig(temporary)


def _compute_rms(values: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
