"""The error of a host's lookup in an exported table, as lines for the user."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eosplug.core.errors import EosError
from eosplug.core.reference_states import find_ambient_state, make_density_nodes
from eosplug.core.state import Array, State, clear_altered_bit
from eosplug.table.eos import Eos
from exporters.tables.sampling import Ranges, compute_export_pressure_scale

_RANDOM_STATE_COUNT = 10_000
# Particle speed over the ambient sound speed. For copper, weak shocks span 10 to 400 m/s.
_SHOCK_MACH_NUMBERS = {"weak": np.geomspace(0.0025, 0.1, 200), "strong": np.geomspace(0.1, 3.0, 200)}


class HostOutput(NamedTuple):
    """A host's result for some states, in SESAME units. `field` names the exact value in `State`."""

    label: str
    field: str
    values: Array


HostLookup = Callable[[State], list[HostOutput]]


def describe_errors(
    eos: Eos, ranges: Ranges, host: str, lookup: HostLookup, holds_tension: bool = True
) -> list[str]:
    """Return a heading, then a line for each output of `lookup`, with its relative errors within `ranges`.

    They are the median, 99th percentile and maximum on random states, the value at the ambient state, and
    the maximum on weak and on strong shocks from it. States in tension count only if `holds_tension`.
    """
    random_states = _select_states(_draw_states(eos, ranges), ranges, holds_tension)
    if not random_states.rho.size:
        raise EosError("The format can represent no state in this range. Change `rho` or `temperature`.")
    outputs = lookup(random_states)
    lines = [f"{output.label}: {_describe_distribution(output, random_states)}" for output in outputs]
    for name, states in _compute_reference_states(eos).items():
        states = _select_states(states, ranges, holds_tension)
        for index, output in enumerate(lookup(states) if states.rho.size else []):
            lines[index] += f"; {_describe_worst_case(name, output, states)}"
    return [f"Relative errors of {host}:", *(f"  {line}." for line in lines)]


def _draw_states(eos: Eos, ranges: Ranges) -> State:
    generator = np.random.default_rng(0)
    low, high = np.log(ranges[1])
    temperature = np.exp(generator.uniform(low, high, _RANDOM_STATE_COUNT))
    return eos.state(rho=make_density_nodes(eos, ranges[0], _RANDOM_STATE_COUNT), temperature=temperature)


def _compute_reference_states(eos: Eos) -> dict[str, State]:
    if (ambient := find_ambient_state(eos)) is None:
        return {}
    states: dict[str, State] = {"ambient": State(*map(np.atleast_1d, vars(ambient).values()))}
    for name, mach_numbers in _SHOCK_MACH_NUMBERS.items():
        with contextlib.suppress(EosError):  # the material has no such shocks
            states[name] = eos.hugoniot(mach_numbers * ambient.sound_speed, ambient)
    return states


def _select_states(states: State, ranges: Ranges, holds_tension: bool) -> State:
    selected = (clear_altered_bit(states.status) == 0) & (holds_tension | (states.pressure > 0))
    for values, (low, high) in zip((states.rho, states.temperature), ranges, strict=True):
        selected &= (low <= values) & (values <= high)
    return type(states)(*(values[selected] for values in vars(states).values()))


def _describe_distribution(output: HostOutput, states: State) -> str:
    error = _compute_errors(output, states, compute_export_pressure_scale(states))
    median, percentile_99, maximum = np.percentile(error, [50, 99, 100])
    return f"{median:.1e} (median) and {percentile_99:.1e} (p99), at most {maximum:.1e}"


def _describe_worst_case(name: str, output: HostOutput, states: State) -> str:
    error = _compute_errors(output, states, np.abs(states.pressure))
    if name != "ambient":
        speed = vars(states)["particle_speed"][error.argmax()]
        return f"{name} shocks {error.max():.1e} (up = {speed:.2g} km/s)"
    if output.field == "pressure":  # 1 bar is too small a scale for a solid
        return f"ambient {output.values[0]:.3g} GPa for {states.pressure[0]:.3g}"
    return f"ambient {error[0]:.1e}"


def _compute_errors(output: HostOutput, states: State, pressure: Array) -> Array:
    """`pressure` is the scale of P. That of e is at least cv T, since e may pass through zero."""
    exact = getattr(states, output.field)
    scales = {"pressure": pressure, "energy": np.maximum(np.abs(exact), states.cv * states.temperature)}
    return np.abs(output.values - exact) / scales.get(output.field, exact)
