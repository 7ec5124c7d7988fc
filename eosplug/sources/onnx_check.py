"""The comparison of an ONNX graph with a model."""

import dataclasses

import numpy as np

from eosplug.core.error_scales import MODULUS_FRACTION
from eosplug.core.material import Material
from eosplug.core.state import Array, State
from eosplug.core.units import Units, convert
from eosplug.sources.onnx_closure import Session

MAX_DIFFERENCE = 1e-6  # relative: a larger difference is not round-off


def sample_states(model: Material, count: int) -> State:
    """Return seeded random states, half of them in the top decade of density, which has most phases."""
    rng = np.random.default_rng(0)
    (low, high), (log_t_min, log_t_max) = np.log([model.rho_range, model.temperature_range])
    rho = np.exp(rng.uniform(np.resize([low, max(low, high - np.log(10))], count), high))
    return model.state(rho=rho, temperature=np.exp(rng.uniform(log_t_min, log_t_max, count)))


def compute_differences(model: Material, states: State, session: Session, units: Units) -> dict[str, float]:
    """Return the largest relative error of each output of a graph in `units`, at `states` of `model`.

    A field that crosses zero has a floor on its scale.
    """
    inputs = {item.name: getattr(states, item.name) for item in session.get_inputs()}
    results = session.run(None, {name: convert(x, name, model.units, units) for name, x in inputs.items()})
    outputs = {
        item.name: convert(x, item.name, units, model.units)
        for item, x in zip(session.get_outputs(), results, strict=True)
    }
    expected = _solve_states(model, states, outputs["temperature"]) if "energy" in inputs else states
    floors = {
        "pressure": MODULUS_FRACTION * expected.rho * expected.sound_speed**2,
        "energy": expected.cv * expected.temperature,
        "entropy": expected.cv,
    }
    differences = {}
    for name, result in outputs.items():
        values = getattr(expected, name)
        scale = np.maximum(np.abs(values), floors.get(name, 0))
        error = np.abs(result - values) / scale
        differences[name] = float(error[np.isfinite(values)].max())
    return differences


def _solve_states(model: Material, states: State, graph_temperature: Array) -> State:
    """Return the model's states at the energies of `states`. Of several, take the graph's if it is one.

    There are several only where the model has cv < 0.
    """
    solved = model.state(rho=states.rho, energy=states.energy)
    other = model.state(
        rho=states.rho, temperature=np.where(graph_temperature > 0, graph_temperature, np.nan)
    )
    is_other_root = (np.abs(other.temperature / solved.temperature - 1) > MAX_DIFFERENCE) & (
        np.abs(other.energy - states.energy) < MAX_DIFFERENCE * np.abs(other.cv) * other.temperature
    )
    names = (field.name for field in dataclasses.fields(State))
    return State(*(np.where(is_other_root, getattr(other, name), getattr(solved, name)) for name in names))
