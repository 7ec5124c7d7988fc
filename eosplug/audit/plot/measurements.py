"""Measurements to draw, with both coordinates and their own standard errors."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eosplug.audit.plot.scene import Category, Measurements, Scene
from eosplug.core.errors import EosError
from eosplug.core.state import Array
from eosplug.core.units import REDUCED
from eosplug.fitting.experiments.data import DataSource, ExperimentReader
from eosplug.fitting.experiments.porosity import SOLID_DENSITY_TOLERANCE

Columns = dict[str, Array]
Sources = DataSource | Sequence[DataSource]


class PointReader(ExperimentReader):
    """Reads what a fit reads, but keeps the error of each coordinate, and any state outside the range."""

    def _read_columns(self, *quantities: str) -> tuple[Columns, Columns]:
        values = {name: self._fill_missing(self.sheet.get(name)) for name in quantities}
        return values, {name: self._fill_missing(self.sheet.get_uncertainty(name)) for name in quantities}

    def _read_compression(self, *other_quantities: str) -> tuple[Columns, Columns]:
        values, errors = self._read_columns("pressure", *other_quantities)
        values["rho"], relative_error = self._read_state_density()
        return values, errors | {"rho": relative_error * values["rho"]}

    def read_shot_points(self, label: str) -> list[Measurements]:
        """Read Us and up, or P and density, and complete the other pair from the jump conditions."""
        values, errors = self._read_compression("shock_speed", "particle_speed", "sound_speed", "temperature")
        rho0 = self._fill_missing(self._read_initial_density(), self.ambient.rho)
        self._check_shot_speeds(values["shock_speed"], values["particle_speed"])
        with np.errstate(all="ignore"):
            derived = _apply_jump_conditions(values, errors, rho0, self.ambient.pressure)
        for name, (value, error) in derived.items():
            is_missing = np.isnan(values[name])
            values[name] = np.where(is_missing, value, values[name])
            errors[name] = np.where(np.isnan(errors[name]), error, errors[name])
        used = np.isfinite(values["pressure"] + values["rho"]) | np.isfinite(
            values["particle_speed"] + values["sound_speed"]
        )
        self._log_usage(used, "Us and up, or a pressure and a density")
        is_porous = rho0 < (1 - SOLID_DENSITY_TOLERANCE) * self.ambient.rho
        return [Measurements(label, "shot", values, errors, is_porous)]

    def read_state_points(self, label: str, temperature: float) -> list[Measurements]:
        """Read states and melting points. `temperature` is the default for rows that have none, or NaN."""
        values, errors = self._read_compression("temperature", "melting_temperature")
        values["temperature"] = self._fill_missing(values["temperature"], temperature)
        is_state = np.isfinite(values["pressure"] + values["rho"])
        is_melting = np.isfinite(values["pressure"] + values["melting_temperature"])
        self._reject_rows(is_state & ~(values["temperature"] > 0), "the state has no positive temperature.")
        self._log_usage(is_state | is_melting, "a pressure with a density or with a melting temperature Tm")

        def select_rows(category: Category, rows: Any, temperature_name: str) -> Measurements:
            names = {"pressure": "pressure", "rho": "rho", "temperature": temperature_name}
            selected_values, selected_errors = (
                {key: columns[name][rows] for key, name in names.items()} for columns in (values, errors)
            )
            return Measurements(label, category, selected_values, selected_errors, ~rows[rows])

        groups = (
            select_rows("state", is_state, "temperature"),
            select_rows("melting", is_melting, "melting_temperature"),
        )
        return [group for group in groups if group.is_porous.size]

    def _log_usage(self, used: Any, requirement: str) -> None:
        if not used.any():
            raise self.sheet.make_error(0, f"no row has {requirement}. Name the columns with --column.")
        self.sheet.log_usage(used)


def _apply_jump_conditions(
    values: Columns, errors: Columns, rho0: Array, pressure0: float
) -> dict[str, tuple[Array, Array]]:
    """Return P and rho from Us and up, and the reverse, each with the error of independent inputs."""
    shock_speed = values["shock_speed"]
    up = values["particle_speed"]
    known = {name: np.nan_to_num(error) for name, error in errors.items()}
    pressure_error = rho0 * np.hypot(shock_speed * known["particle_speed"], up * known["shock_speed"])
    pressure_jump = values["pressure"] - pressure0
    volume_jump = 1 / rho0 - 1 / values["rho"]
    relative_error = (
        np.hypot(known["pressure"] / pressure_jump, known["rho"] / values["rho"] ** 2 / volume_jump) / 2
    )
    derived_up = np.sqrt(pressure_jump * volume_jump)
    derived_shock_speed = derived_up / (rho0 * volume_jump)
    # The errors of measured speeds cannot be recovered from those of P and rho, which are correlated.
    relative_error = np.where(np.isfinite(shock_speed + up), np.nan, relative_error)
    return {
        "pressure": (pressure0 + rho0 * shock_speed * up, pressure_error),
        "rho": (rho0 * shock_speed / (shock_speed - up), pressure_error / (shock_speed - up) ** 2),
        "particle_speed": (derived_up, relative_error * derived_up),
        "shock_speed": (derived_shock_speed, relative_error * derived_shock_speed),
    }


def read_measurements(
    scene: Scene,
    hugoniot: Sources,
    isotherm: Sources,
    data: Sources,
    isotherm_temperature: float,
    reader_options: tuple[Any, ...],
) -> list[Measurements]:
    """Read the sources of `build_figure`. `reader_options` are the last arguments of `ExperimentReader`."""
    if scene.eos is None:
        raise EosError(f"{scene.target.name} has no curves to draw measurements over. {scene.target.failure}")
    if scene.eos.units is REDUCED:
        raise EosError(
            f"{scene.eos.name} is in reduced units, and measurements are not. Give it real scales."
        )
    result = []
    for sources, temperature in ((hugoniot, None), (isotherm, isotherm_temperature), (data, np.nan)):
        source: Any
        for source in sources if isinstance(sources, list | tuple) else [sources]:
            reader = PointReader(source, scene.eos, scene.start, *reader_options)
            label = "measured" if isinstance(source, Mapping) else Path(source).stem
            result += (
                reader.read_shot_points(label)
                if temperature is None
                else reader.read_state_points(label, temperature)
            )
    return result
