"""Read and validate measurements from files or arrays."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError, make_unknown_name_error
from eosplug.core.reference_states import find_ambient_state
from eosplug.core.state import Array, State
from eosplug.core.units import AMBIENT_TEMPERATURE, SESAME
from eosplug.fitting.experiments.melting import MeltingPoints, TableMeltingPoints
from eosplug.fitting.experiments.modes import TYPICAL_K0_PRIME, has_separate_phases
from eosplug.fitting.experiments.observables import (
    TYPICAL_SHOCK_SLOPE,
    ExperimentConditions,
    ShockConditions,
    StaticConditions,
)
from eosplug.fitting.experiments.porosity import SOLID_DENSITY_TOLERANCE, SOLID_FRACTIONS, merge_densities
from eosplug.formats.columns.options import Options
from eosplug.formats.columns.sheet import Sheet
from eosplug.formats.quantities import QUANTITIES
from eosplug.models import Model

DataSource = PathLike | Mapping[str, ArrayLike]
MAX_ROW_COUNT = 20_000
_MIN_SHOCK_SPEED = 0.01  # of the sound speed; shocks in loose powders are several times faster
_MAX_INITIAL_DENSITY_RATIO = 1.05  # over the ambient density
_PRESSURE_SCALE_FLOOR = 0.05  # added to |P| in the scale of a series, in units of the bulk modulus
Mask = NDArray[np.bool_]


class Series(NamedTuple):
    """One quantity, measured at `rows` of an experiment's conditions. An unspecified error is NaN."""

    label: str
    quantity: str
    rows: NDArray[np.intp]
    values: Array
    errors: Array
    scale: Array  # an estimated scatter is proportional to this
    locations: NDArray[np.str_]  # of the rows in their source, for messages


class Experiment(NamedTuple):
    """The conditions of a set of measurements, and the series measured at them."""

    conditions: ExperimentConditions
    series: list[Series]


class ArrayColumns:
    """Arrays in SESAME units, keyed by quantity or `quantity_error`, with the interface of a `Sheet`."""

    reduced = False

    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        for key in arrays:
            if str(key).removesuffix("_error") not in QUANTITIES:
                raise make_unknown_name_error("quantity", key, QUANTITIES)
        try:
            columns = np.broadcast_arrays(
                *(np.array(values, dtype=float).ravel() for values in arrays.values())
            )
        except (TypeError, ValueError):
            raise EosError(f"The data {list(arrays)} must be arrays of numbers, of one length.") from None
        self._arrays = dict(zip(arrays, columns, strict=True))
        self._requested: set[str] = set()

    def __len__(self) -> int:
        return len(next(iter(self._arrays.values()), ()))

    def __contains__(self, quantity: str) -> bool:
        return quantity in self._arrays

    def __getitem__(self, quantity: str) -> Array:
        if quantity not in self:
            raise EosError(f"The data have no {quantity!r} among {list(self._arrays)}.")
        self._requested.add(quantity)
        return self._arrays[quantity]

    def get(self, quantity: str) -> Array | None:
        self._requested.add(quantity)
        return self._arrays.get(quantity)

    def get_uncertainty(self, quantity: str) -> Array | None:
        return self.get(f"{quantity}_error")

    def log_usage(self, used_rows: Mask) -> None:
        """Log the rows and the arrays that the fit did not use, if there are any."""
        unused = [key for key in self._arrays if key not in self._requested]
        if unused or not used_rows.all():
            message = "Used %d of %d rows of the data. Unused arrays: %s."
            logging.getLogger(__name__).warning(
                message, used_rows.sum(), len(self), ", ".join(unused) or "none"
            )

    def locate_row(self, row: int) -> str:
        return f"Row {row} of the data"

    def make_error(self, row: int, problem: str) -> EosError:
        return EosError(f"{self.locate_row(row)}: {problem}")


class ExperimentReader:
    """Reads one data source, and validates it against the base material."""

    def __init__(
        self,
        source: DataSource,
        base: Model,
        ambient: State,
        units: Options,
        columns: Options,
        molar_mass: float | None = None,
        formula_units: int | None = None,
    ) -> None:
        if molar_mass is None:
            molar_mass = base.constants.get("molar_mass")
        self.sheet = (
            ArrayColumns(source)
            if isinstance(source, Mapping)
            else Sheet(source, units, columns, molar_mass, "give --units", formula_units, MAX_ROW_COUNT)
        )
        self.base = base
        self.ambient = ambient
        self._used_rows = np.zeros(len(self.sheet), dtype=bool)
        if len(self.sheet) > MAX_ROW_COUNT:
            raise self.sheet.make_error(
                MAX_ROW_COUNT, f"a fit takes at most {MAX_ROW_COUNT} rows. Use a target table instead."
            )
        if self.sheet.reduced:
            raise self.sheet.make_error(0, f"the data are in reduced units, and {base.name} is not.")

    def _reject_rows(self, invalid: Mask, problem: str) -> None:
        if invalid.any():
            raise self.sheet.make_error(int(np.argmax(invalid)), problem)

    def _fill_missing(self, values: Array | None, default: float = np.nan) -> Array:
        return (
            np.full(len(self.sheet), default)
            if values is None
            else np.where(np.isnan(values), default, values)
        )

    def _require_in_range(self, values: Array, name: str, bounds: tuple[float, float], unit: str) -> Array:
        range_text = f"the {bounds[0]:.4g} to {bounds[1]:.4g} {unit} that {self.base.name} covers"
        self._reject_rows(
            (values < bounds[0]) | (values > bounds[1]),
            f"the {name} is outside {range_text}. Check its unit.",
        )
        return values

    def _read_temperature(self, quantity: str, default: float) -> Array:
        values = self._fill_missing(self.sheet.get(quantity), default)
        return self._require_in_range(values, quantity.replace("_", " "), self.base.temperature_range, "K")

    def _read_density(self, forms: dict[str, tuple[float, int]]) -> tuple[Array, Array]:
        """Return each row's density and relative error, from the first of `forms` (factor, power) it has."""
        rho = self._fill_missing(None)
        relative_error = self._fill_missing(None)
        for quantity, (factor, power) in forms.items():
            if quantity in self.sheet and (missing := np.isnan(rho)).any():
                values = self.sheet[quantity]
                self._reject_rows(values <= 0, f"the {quantity.replace('_', ' ')} must be positive.")
                rho[missing] = (factor * values**power)[missing]
                relative_error[missing] = (self._fill_missing(self.sheet.get_uncertainty(quantity)) / values)[
                    missing
                ]
        return rho, relative_error

    def _read_initial_density(self) -> Array:
        """Return each sample's density, with NaN where it is the solid's."""
        rho, _ = self._read_density({"initial_density": (1.0, 1), "initial_volume": (1.0, -1)})
        for quantity, convert in SOLID_FRACTIONS.items():
            name = quantity.replace("_", " ")
            with np.errstate(divide="ignore"):
                solid_fraction = convert(self._fill_missing(self.sheet.get(quantity)))
            self._reject_rows(
                (solid_fraction <= 0) | (solid_fraction > 1 + SOLID_DENSITY_TOLERANCE),
                f"the {name} gives a density that is not between 0 and the solid's. If it is a percentage, "
                "add (%) to the heading.",
            )
            rho, conflicts = merge_densities(rho, solid_fraction, self.ambient.rho)
            self._reject_rows(
                conflicts, f"the initial density contradicts the {name}. Delete one of the columns."
            )
        return rho

    def _read_series(
        self, label: str, quantity: str, used: Mask, propagated_error: Array | None = None, floor: float = 0.0
    ) -> list[Series]:
        """Read one series, or none. `propagated_error` comes from the uncertainty of the conditions."""
        values = self._fill_missing(self.sheet.get(quantity))
        errors = self._fill_missing(self.sheet.get_uncertainty(quantity))
        self._reject_rows(
            np.isinf(values) | np.isinf(errors) | (errors < 0),
            f"the {quantity} or its error is not a finite, possible value.",
        )
        if not floor:
            self._reject_rows(values <= 0, f"the {quantity.replace('_', ' ')} must be positive.")
        errors = np.hypot(np.nan_to_num(errors), np.nan_to_num(self._fill_missing(propagated_error)))
        values = values[used]
        errors = np.where(errors > 0, errors, np.nan)[used]
        rows = np.flatnonzero(np.isfinite(values))
        label = f"{label} {quantity.replace('_', ' ')}".strip()
        indices = np.flatnonzero(used)[rows]
        self._used_rows[indices] = True
        locations = np.array([self.sheet.locate_row(index) for index in indices], dtype=str)
        values = values[rows]
        series = Series(label, quantity, rows, values, errors[rows], np.abs(values) + floor, locations)
        return [series] if len(rows) else []

    def _check_shot_speeds(self, shock_speed: Array, up: Array) -> None:
        self._reject_rows(
            (up < 0) | (shock_speed <= up), "a shot needs Us > up >= 0. Check the columns and their units."
        )

    def _read_state_density(self) -> tuple[Array, Array]:
        """Return the density and its relative error, from an absolute or a relative density or volume."""
        rho0 = self.ambient.rho
        return self._read_density(
            {"rho": (1.0, 1), "volume": (1.0, -1), "relative_volume": (rho0, -1), "compression": (rho0, 1)}
        )

    def read_shots(self) -> list[Experiment]:
        """Read Hugoniot measurements."""
        shock_speed = self.sheet["shock_speed"]
        up = self.sheet["particle_speed"]
        self._reject_rows(np.isnan(up) & np.isfinite(shock_speed), "the shot has no particle speed.")
        self._check_shot_speeds(shock_speed, up)
        self._reject_rows(
            shock_speed < _MIN_SHOCK_SPEED * self.ambient.sound_speed,
            f"Us is far below the sound speed of {self.base.name}. Check its unit and its decimal mark.",
        )
        rho = self._read_initial_density()
        self._reject_rows(
            rho > _MAX_INITIAL_DENSITY_RATIO * self.ambient.rho,
            f"the sample is denser than {self.base.name}, at {self.ambient.rho:.4g} g/cm^3.",
        )
        self._require_in_range(
            np.where(np.isnan(rho), self.ambient.rho, rho) * shock_speed / (shock_speed - up),
            "shocked density",
            self.base.rho_range,
            "g/cm^3",
        )
        measured = [
            self._fill_missing(self.sheet.get(name)) for name in ("shock_speed", "sound_speed", "temperature")
        ]
        used = np.isfinite(up) & ~np.isnan(measured).all(axis=0)
        propagated_error = TYPICAL_SHOCK_SLOPE * self._fill_missing(
            self.sheet.get_uncertainty("particle_speed")
        )
        series = self._read_series("Hugoniot", "shock_speed", used, propagated_error)
        for quantity, initial_header in (("sound_speed", "c0"), ("temperature", "T0")):
            for optional in self._read_series("Hugoniot", quantity, used):
                if np.ptp(optional.values) == 0 < np.ptp(up[used][optional.rows]):
                    problem = f"the {optional.label} is the same in every shot. If it is the initial one"
                    raise self.sheet.make_error(0, f"{problem}, name the column {initial_header}.")
                series.append(optional)
        initial_temperature = self._read_temperature("initial_temperature", self.ambient.temperature)
        self.sheet.log_usage(self._used_rows)
        return [Experiment(ShockConditions(up[used], rho[used], initial_temperature[used]), series)]

    def read_states(self, label: str, temperature: float | None = None) -> list[Experiment]:
        """Read states and melting points. `temperature` is the default for rows that have none."""
        experiments = self._read_state_experiments(label, temperature)
        self.sheet.log_usage(self._used_rows)
        return experiments

    def _read_state_experiments(self, label: str, temperature: float | None) -> list[Experiment]:
        melting = self._read_melting_points() if "melting_temperature" in self.sheet else []
        rho, relative_rho_error = self._read_state_density()
        pressure = self._fill_missing(self.sheet.get("pressure"))
        self._require_in_range(rho, "density", self.base.rho_range, "g/cm^3")
        has_property = (
            self._fill_missing(self.sheet.get("sound_speed"), 0.0)
            + self._fill_missing(self.sheet.get("cv"), 0.0)
            != 0
        )
        used = (
            np.isfinite(rho) & np.isfinite(pressure)
            | (np.isfinite(rho) | np.isfinite(pressure)) & has_property
        )
        if not used.any():
            return melting or self._raise_no_measurements()
        if temperature is None:
            self._reject_rows(used & np.isnan(self.sheet["temperature"]), "the state has no temperature.")
        temperatures = self._read_temperature("temperature", np.nan if temperature is None else temperature)
        modulus = self.ambient.isothermal_modulus
        pressure_error = relative_rho_error * (modulus + TYPICAL_K0_PRIME * pressure)
        series = self._read_series(
            label, "pressure", used, pressure_error, floor=_PRESSURE_SCALE_FLOOR * modulus
        )
        # Where the pressure fixes the state, it is an input and not a measurement.
        series = [Series(*s[:2], *(x[np.isfinite(rho[used][s.rows])] for x in s[2:])) for s in series]
        series += self._read_series(label, "sound_speed", used) + self._read_series(label, "cv", used)
        return [
            Experiment(
                StaticConditions(rho[used], temperatures[used], pressure[used]),
                [s for s in series if len(s.rows)],
            ),
            *melting,
        ]

    def _read_melting_points(self) -> list[Experiment]:
        temperature = self._read_temperature("melting_temperature", np.nan)
        pressure = self.sheet["pressure"]
        used = np.isfinite(temperature)
        self._reject_rows(used & ~(pressure >= 0), "a melting point needs a pressure >= 0.")
        if not used.any():
            return []
        points = np.maximum(pressure[used], self.ambient.pressure), temperature[used]
        conditions = (
            MeltingPoints(*points)
            if has_separate_phases(self.base)
            else TableMeltingPoints.from_base(self.base, self.ambient, *points)
        )
        return [Experiment(conditions, self._read_series("", "melting_temperature", used))]

    def _raise_no_measurements(self) -> NoReturn:
        _ = self.sheet["pressure"]
        try:
            _ = self.sheet["rho"]
        except EosError as error:
            raise EosError(f"{error} For melting points, head the temperatures Tm.") from None
        raise self.sheet.make_error(0, "no row has both a pressure and a density.")


@dataclass
class ExperimentSources:
    """The data sources of a fit and the options of their readers, as in `fit_experiments`."""

    hugoniot: DataSource | Sequence[DataSource] = ()
    isotherm: DataSource | Sequence[DataSource] = ()
    data: DataSource | Sequence[DataSource] = ()
    isotherm_temperature: float = AMBIENT_TEMPERATURE
    units: Options = None
    columns: Options = None
    molar_mass: float | None = None
    formula_units: int | None = None
    _latest: tuple[Model, State, list[Experiment]] | None = field(default=None, init=False)

    @property
    def is_empty(self) -> bool:
        return not (self.hugoniot or self.isotherm or self.data)

    def read_experiments(self, model: Model) -> tuple[State, list[Experiment]]:
        """Return the ambient state of `model`, and the experiments. A repeated call reads nothing."""
        if self._latest and self._latest[0] is model:
            return self._latest[1:]
        ambient = find_ambient_state(model) if model.units is SESAME else None
        if ambient is None:
            raise EosError(f"{model.name} has no state at 1 bar and 298.15 K in SESAME units to start from.")

        def make_readers(sources: DataSource | Sequence[DataSource]) -> list[ExperimentReader]:
            source_list = sources if isinstance(sources, list | tuple) else [sources]
            options = (self.units, self.columns, self.molar_mass, self.formula_units)
            return [ExperimentReader(source, model, ambient, *options) for source in source_list]  # type: ignore[arg-type]

        groups = [reader.read_shots() for reader in make_readers(self.hugoniot)]
        groups += [
            reader.read_states("isotherm", self.isotherm_temperature)
            for reader in make_readers(self.isotherm)
        ]
        groups += [reader.read_states("state") for reader in make_readers(self.data)]
        experiments = [experiment for group in groups for experiment in group if experiment.series]
        self._latest = model, ambient, experiments
        return ambient, experiments
