"""The errors of a correction at held-out states."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from eosplug.core.atomic_write import PathLike, write_atomically
from eosplug.core.errors import EosError
from eosplug.core.material import Material
from eosplug.core.reference_states import find_ambient_state
from eosplug.core.state import Array
from eosplug.fitting.corrections.training import estimate_reference_offsets
from eosplug.fitting.samples import ErrorScales, StateBox, compute_shock_path, draw_sample_points
from eosplug.labels import typeset_unit
from eosplug.models import Model, register_type
from eosplug.models.jets import Jet, to_density_temperature

HELD_OUT_COUNT = 4000
_HELD_OUT_RATIO = (3, 1)  # of the states above and below the cavitation density
_MACH_RANGE = (0.05, 2.0)  # particle speeds of the Hugoniot comparison, over the ambient sound speed
_HUGONIOT_POINT_COUNT = 40
_LINE_STYLES = {"before": "C3--", "after": "C0", "target": "k:"}
HULL_NOTICE = (
    "The corrected phases have no stable equilibrium, so the result is their convex hull, held as a table. "
    "Its ONNX graph holds that table and no network."
)
QUANTITIES = ("pressure", "energy", "entropy")


def compute_relative_errors(actual: Jet, target: Jet) -> Array:
    """Return the absolute errors [3, n] in `QUANTITIES`, divided by their `ErrorScales`."""
    scales = ErrorScales.from_target(target)
    y_error = target.y - actual.y
    errors = (
        y_error[:, 0] / scales.pressure_volume,
        (actual.energy - target.energy) / scales.energy,
        y_error[:, 1] / scales.energy,
    )
    return torch.stack(errors).abs().numpy()


def _compute_statistics(errors: Array) -> dict[str, float]:
    median, p99 = np.quantile(errors, [0.5, 0.99])
    return {"median": float(median), "rms": float(np.sqrt(np.mean(errors**2))), "p99": float(p99)}


@register_type("fit-report")
@dataclass(frozen=True)
class Report:
    """The errors of the base ("before") and of the result ("after") of `fit`, against the target.

    Values are in the materials' units: g/cm^3, K and km/s in SESAME units.

    Attributes:
        title: The name of the result.
        method: The correction method.
        seed: The seed of the fit.
        labels: The unit label of each quantity.
        rho: The densities of the held-out states.
        temperature: The temperatures of the held-out states.
        errors: For "before" and "after", the relative errors [3, state] in pressure, energy and entropy.
        ambient_density: The ambient density of "before", "after" and "target", for those that have one.
        particle_speed: The particle speeds at which the principal Hugoniots are compared.
        shock_speed: The shock speeds at `particle_speed`, with the keys of `ambient_density`.
        is_hull: Whether the result is a tabulated convex hull, and not the equilibrium of its networks.
    """

    title: str
    method: str
    seed: int
    labels: dict[str, str]
    rho: Array
    temperature: Array
    errors: dict[str, Array]
    ambient_density: dict[str, float]
    particle_speed: Array
    shock_speed: dict[str, Array]
    is_hull: bool = False

    def as_dict(self) -> dict[str, Any]:
        """Return the error statistics as a JSON-serializable dictionary."""
        held_out = {
            stage: {name: _compute_statistics(row) for name, row in zip(QUANTITIES, errors, strict=True)}
            for stage, errors in self.errors.items()
        }
        hugoniot = {
            stage: float(np.abs(speed / self.shock_speed["target"] - 1).max())
            for stage, speed in self.shock_speed.items()
            if stage != "target"
        }
        header = {"title": self.title, "method": self.method, "seed": self.seed, "states": len(self.rho)}
        return header | {
            "held_out": held_out,
            "shock_speed": hugoniot,
            "ambient_density": self.ambient_density,
            "is_hull": self.is_hull,
        }

    def text(self) -> str:
        """Return the error statistics as a plain-text table."""
        summary = self.as_dict()
        lines = [self.title, f"Relative error at {len(self.rho)} held-out states, before -> after"]
        lines.append(f"{'':10}" + "".join(f"{name:>22}" for name in ("median", "rms", "p99")))
        for name in QUANTITIES:
            before, after = (summary["held_out"][stage][name].values() for stage in ("before", "after"))
            lines.append(
                f"{name:10}" + "".join(f"{a:>11.1e} -> {b:.1e}" for a, b in zip(before, after, strict=True))
            )
        if self.shock_speed:
            speeds = ", ".join(f"{stage} {error:.2%}" for stage, error in summary["shock_speed"].items())
            densities = ", ".join(f"{role} {rho:.5g}" for role, rho in self.ambient_density.items())
            lines += [f"Largest error in shock speed: {speeds}", f"Ambient density: {densities}"]
        return "\n".join(lines + [HULL_NOTICE] * self.is_hull)

    def plot(self, path: PathLike) -> None:
        """Plot maps of the pressure error, the error distributions and the Hugoniots.

        Args:
            path: The image file to write. Its suffix selects the format.
        """
        figure = Figure(figsize=(11, 8), layout="constrained")
        units = {quantity: typeset_unit(unit) for quantity, unit in self.labels.items()}
        [*map_axes], (distribution_axis, hugoniot_axis) = figure.subplots(2, 2)
        for axis, (stage, errors) in zip(map_axes, self.errors.items(), strict=True):
            scatter = axis.scatter(
                self.rho, self.temperature, 5, errors[0] + 1e-300, norm=LogNorm(1e-5, 1, clip=True)
            )
            axis.set(xscale="log", yscale="log", title=f"Pressure error {stage}")
            axis.set(xlabel=f"density ({units['rho']})", ylabel=f"temperature ({units['temperature']})")
            for k, row in enumerate(errors):
                style = f"C{k}--" if stage == "before" else f"C{k}"
                distribution_axis.semilogx(
                    np.sort(row), np.linspace(0, 1, len(row)), style, label=f"{QUANTITIES[k]} {stage}"
                )
        figure.colorbar(scatter, ax=map_axes, label="relative error")
        distribution_axis.set(xlabel="relative error", ylabel="fraction of held-out states", xlim=(1e-8, 10))
        distribution_axis.legend()
        for role, speed in self.shock_speed.items():
            hugoniot_axis.plot(self.particle_speed, speed, _LINE_STYLES[role], label=role)
            hugoniot_axis.legend()
        hugoniot_axis.set(
            xlabel=f"particle speed ({units['sound_speed']})", ylabel=f"shock speed ({units['sound_speed']})"
        )
        hugoniot_axis.set_visible(bool(self.shock_speed))
        figure.suptitle(self.title, parse_math=False)
        with write_atomically(path) as temporary:
            figure.savefig(temporary)


def sample_held_out_states(target: Material, regions: list[StateBox], path_points: Array, seed: int) -> Jet:
    """Sample `target` from the training distribution, with an independent random stream."""
    rng = np.random.default_rng([seed, 1])
    ratio = np.array(_HELD_OUT_RATIO[: len(regions)])
    counts = HELD_OUT_COUNT * ratio // ratio.sum()
    x = np.vstack(
        [
            draw_sample_points(region, path_points, count, rng)
            for region, count in zip(regions, counts, strict=True)
        ]
    )
    return Jet.from_state(target.state(**to_density_temperature(torch.as_tensor(x))))


def build_fit_report(
    base: Model,
    result: Model,
    target: Model,
    hugoniot_table: Model | None,
    region: StateBox,
    method: str,
    seed: int,
) -> Report:
    """Compare `base` and `result` with `target`, along the shocks that `hugoniot_table` has in `region`."""
    expected = sample_held_out_states(
        target, region.split_at_cavitation(target, base), compute_shock_path(hugoniot_table), seed
    )
    before, after = (
        Jet.from_state(model.state(equilibrium=True, **to_density_temperature(expected.x)))
        for model in (base, result)
    )
    before = before.add_reference_offsets(
        *estimate_reference_offsets(before, expected)
    )  # e and s are defined up to constants
    errors = {
        "before": compute_relative_errors(before, expected),
        "after": compute_relative_errors(after, expected),
    }
    up = np.empty(0)
    density = {}
    speeds = {}
    if hugoniot_table is not None:
        up = hugoniot_table.ambient().sound_speed * np.linspace(*_MACH_RANGE, _HUGONIOT_POINT_COUNT)
        up = up[region.contains_points(Jet.from_state(hugoniot_table.hugoniot(up)).x.numpy())]
        for role, model in (("before", base), ("after", result), ("target", target)):
            ambient = find_ambient_state(model) if len(up) else None
            if ambient is not None:
                with suppress(EosError):  # a distant base may have no such shock, and then has no curve
                    speeds[role] = model.hugoniot(up, ambient).shock_speed
                    density[role] = float(ambient.rho)
        if "target" not in speeds:
            density, speeds = {}, {}
    rho, temperature = to_density_temperature(expected.x).values()
    labels = dict(base.units.labels)
    return Report(result.name, method, seed, labels, rho, temperature, errors, density, up, speeds)
