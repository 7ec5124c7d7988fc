"""What the panels of a figure share: the Hugoniot, the measurements and the bounds of the axes."""

import functools
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from eosplug.audit.target import AuditTarget
from eosplug.core.errors import EosError
from eosplug.core.phases import Matter, Phase
from eosplug.core.reference_states import estimate_condensed_onset, find_ambient_state
from eosplug.core.state import Array, Mask, Shock, State, Status, clear_altered_bit
from eosplug.core.units import REDUCED

Bounds = tuple[float, float]
Category = Literal["shot", "state", "melting"]

OUT_OF_RANGE = int(Status.THIN | Status.DENSE | Status.COLD | Status.HOT | Status.INVALID)
MARGIN = 1.05  # of an axis, beyond the last curve or measurement
_MIN_LOG_RATIO = 100.0  # of the bounds of a logarithmic axis
# The default end of the Hugoniot: up over the initial sound speed, and in km/s about a gas gun's limit.
_CONDENSED_PISTON_MACH = 3.0
_MAX_CONDENSED_PISTON_SPEED = 6.0
_GAS_PISTON_MACH = 30.0
_SURVEY_PISTON_MACHS = np.geomspace(1e-3, 1e4, 26 * 40).reshape(26, 40)  # one row for each call
_HUGONIOT_POINT_COUNT = 600
_START_TEMPERATURE_INDEX = 30  # of the audit's isotherms: a liquid's start is a tenth into the range of ln(T)
# The default axes of a gas relative to its ambient state, and the lowest temperature of any material.
_GAS_FACTORS = {"rho": (1e-4, 1e4), "temperature": (1 / 3, 3e3)}
_MAX_VAPOUR_DENSITY_RATIO = 0.05  # over the start's: a range that reaches below this includes a vapour
_DOME_REFINEMENT_COUNT = 3
_DOME_NODE_COUNT = 60


class Measurements(NamedTuple):
    """Points of one source, by attributes of `Shock`. NaN marks a missing value or standard error."""

    label: str
    category: Category
    values: dict[str, Array]
    errors: dict[str, Array]
    is_porous: Mask


def validate_bounds(**requested: Bounds | None) -> dict[str, Bounds]:
    """Return the specified bounds, by attributes of `Shock`."""
    result = {}
    for name, bounds in requested.items():
        if bounds is None:
            continue
        low, high = validate_pair(name, bounds)
        if low >= high:
            raise EosError(f"The minimum of {name} must be below its maximum, not {low:g} and {high:g}.")
        if low < 0 and name != "pressure":
            raise EosError(f"The minimum of {name} must not be negative, not {low:g}.")
        result["particle_speed" if name == "up" else name] = low, high
    return result


def validate_pair(name: str, pair: Bounds) -> Bounds:
    with suppress(TypeError, ValueError):
        first, second = map(float, pair)
        if np.isfinite([first, second]).all():
            return first, second
    raise EosError(f"{name} must be two finite numbers, not {pair!r}.")


def is_logarithmic(bounds: Bounds) -> bool:
    return 0 < _MIN_LOG_RATIO * bounds[0] <= bounds[1]


def sample_axis(bounds: Bounds, limits: Bounds, count: int) -> Array:
    """Return `count` values that are evenly spaced on the axis `bounds`, and lie within `limits`."""
    low = max(bounds[0], limits[0])
    high = min(bounds[1], limits[1])
    if low >= high:
        raise EosError(
            "The axis from {:g} to {:g} lies outside the material's range, {:g} to {:g}.".format(
                *bounds, *limits
            )
        )
    return np.geomspace(low, high, count) if is_logarithmic(bounds) else np.linspace(low, high, count)


def mask_out_of_range(state: State, name: str) -> Array:
    return np.where(state.status & OUT_OF_RANGE, np.nan, getattr(state, name))


def is_boiling_phase(name: str) -> bool:
    """Whether `name` is a mixture with a vapour, or of two fluids."""
    phase = Phase(name)
    return not phase.is_pure and (Matter.VAPOUR in phase.states_of_matter or not phase.has_solid)


class Scene:
    """A source with the user's `bounds`, and the density and temperature `start` ahead of its shocks."""

    def __init__(self, target: AuditTarget, bounds: dict[str, Bounds], start: Bounds | None) -> None:
        self.target = target
        self.eos = target.eos
        self.bounds = bounds
        self.measurements: list[Measurements] = []
        self._requested_start = None if start is None else validate_pair("start", start)

    @functools.cached_property
    def start(self) -> State:
        """The requested state, or the ambient one, or a cold liquid, or the centre of the range."""
        if self._requested_start:
            rho, temperature = self._requested_start
            state = self.eos.state(rho=rho, temperature=temperature)
            if clear_altered_bit(state.status):
                raise EosError(
                    f"start = ({rho:g}, {temperature:g}) is unstable or outside {self.eos.name}'s range."
                )
            return state
        if ambient := find_ambient_state(self.eos):
            return ambient
        states = self.target.states
        row, column = np.array(states.rho.shape) // 2
        dome_rows = np.flatnonzero(self._is_boiling[states.phase[:-1, _START_TEMPERATURE_INDEX]])
        if dome_rows.size:
            row, column = dome_rows[-1] + 1, _START_TEMPERATURE_INDEX
        return self.eos.state(rho=states.rho[row, column], temperature=states.temperature[row, column])

    @functools.cached_property
    def is_condensed(self) -> bool:
        """Whether `start` is a solid or a liquid."""
        onset = self.critical_state.rho if self.critical_state else estimate_condensed_onset(self.eos)
        return bool(0 < onset <= self.start.rho)

    @functools.cached_property
    def has_phases(self) -> bool:
        return len(np.unique(self.target.states.phase)) > 1

    @functools.cached_property
    def has_solid(self) -> Mask:
        """Whether each of the closure's phases holds a solid."""
        return np.array([Phase(name).has_solid for name in self.eos.phases])

    @functools.cached_property
    def _is_boiling(self) -> Mask:
        return np.array([is_boiling_phase(name) for name in self.eos.phases])

    @functools.cached_property
    def critical_state(self) -> State | None:
        """The hottest mixture of liquid and vapour, if there is one."""
        states = self.target.states
        result = None
        for _ in range(_DOME_REFINEMENT_COUNT):
            is_boiling = self._is_boiling[states.phase]
            if not is_boiling.any():
                break
            column = np.flatnonzero(is_boiling.any(axis=0))[-1]
            rho = states.rho[is_boiling[:, column], column]
            temperature = states.temperature[0, column : column + 2]
            result = self.eos.state(rho=rho.mean(), temperature=temperature[0])
            states = self.eos.state(
                rho=np.linspace(rho[0], rho[-1], _DOME_NODE_COUNT)[:, None],
                temperature=np.linspace(temperature[0], temperature[-1], _DOME_NODE_COUNT),
            )
        return result

    def get_maximum(self, name: str, *categories: Category) -> float | None:
        """Return the greatest measured value of the quantity `name` in `categories`, if it is positive."""
        values = self.list_measured(name, *categories)
        return float(values.max()) if (values > 0).any() else None

    def list_measured(self, name: str, *categories: Category) -> Array:
        groups = [group.values[name] for group in self.measurements if group.category in categories]
        values = np.concatenate([[], *groups])
        return values[np.isfinite(values)]

    def _trace_hugoniot(self, batches: Iterable[Array]) -> Shock:
        """Solve at the ascending particle speeds of `batches`, up to the end of the material's range."""
        segments = [self.eos.hugoniot([0.0], self.start)]
        pending = list(batches)
        while pending and not (segments[-1].status & OUT_OF_RANGE).any():
            speeds = pending.pop(0)
            try:
                segments.append(self.eos.hugoniot(speeds, self.start))
            except EosError:  # the curve ends within `speeds`
                pending = np.array_split(speeds, 2) if len(speeds) > 1 else []
        fields = {name: np.concatenate([vars(s)[name] for s in segments]) for name in vars(segments[0])}
        is_in_range = np.logical_and.accumulate(np.append(True, fields["status"][1:] & OUT_OF_RANGE == 0))
        return Shock(**{name: values[is_in_range] for name, values in fields.items()})

    @functools.cached_property
    def _survey(self) -> Shock:
        return self._trace_hugoniot(self.start.sound_speed * _SURVEY_PISTON_MACHS)

    @functools.cached_property
    def max_particle_speed(self) -> float:
        """The end of the Hugoniot's axes: from the user's bounds, or the measurements, or the material."""
        survey = self._survey
        if "particle_speed" in self.bounds:
            return self.bounds["particle_speed"][1]
        for name in ("pressure", "rho"):
            is_beyond = getattr(survey, name) >= self.bounds.get(name, (0, np.inf))[1]
            if is_beyond.any() and not is_beyond[0]:
                return float(survey.particle_speed[is_beyond][0])
        if measured_speed := self.get_maximum("particle_speed", "shot"):
            return MARGIN * measured_speed
        if not self.is_condensed:
            speed = _GAS_PISTON_MACH * self.start.sound_speed
        else:
            speed = _CONDENSED_PISTON_MACH * self.start.sound_speed
            speed = speed if self.eos.units is REDUCED else min(speed, _MAX_CONDENSED_PISTON_SPEED)
        return float(min(speed, survey.particle_speed[-1]) or speed)

    @functools.cached_property
    def hugoniot(self) -> Shock:
        """The whole Hugoniot within the material's range, with extra points up to `max_particle_speed`."""
        speeds = np.union1d(
            self._survey.particle_speed, np.linspace(0, self.max_particle_speed, _HUGONIOT_POINT_COUNT)
        )
        return self._trace_hugoniot([speeds[(speeds > 0) & (speeds <= self._survey.particle_speed[-1])]])

    def get_hugoniot_maximum(self, name: str) -> float:
        """Return the greatest value of the quantity `name` on the Hugoniot up to `max_particle_speed`."""
        shock = self.hugoniot
        return float(getattr(shock, name)[shock.particle_speed <= self.max_particle_speed].max())

    @property
    def has_vapour(self) -> bool:
        """Whether the range of a condensed material reaches down to the densities of a vapour."""
        return self.is_condensed and self.eos.rho_range[0] < _MAX_VAPOUR_DENSITY_RATIO * self.start.rho

    def get_overview_bounds(self, name: str) -> Bounds:
        """Return the bounds of "rho" or "temperature" for a panel that covers vapour and shocked states."""
        if name in self.bounds:
            return self.bounds[name]
        low, high = getattr(self.eos, f"{name}_range")
        min_value, max_value = getattr(self.start, name) * np.array(_GAS_FACTORS[name])
        if not self.is_condensed:
            return (
                (max(low, min_value), min(high, max_value)) if find_ambient_state(self.eos) else (low, high)
            )
        maximum = MARGIN * max(self.get_hugoniot_maximum(name), self.get_maximum(name, "state") or 0.0)
        if name == "rho":
            return 0.0 if self.has_vapour else low, min(high, maximum)
        critical_temperature = self.critical_state.temperature if self.critical_state else 0.0
        return max(low, min_value), min(high, max(maximum, 2 * critical_temperature, 2 * low))
