"""States from (rho, e) in a graph: a first guess, then two loops of the model's bracketed search.

The first loop needs only derivatives in T, and no branch at all for a mixture. The second evaluates whole
states. Nearly all pass its test at once, and the others continue the search there.
"""

import sys
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from eosplug.models import Model
from eosplug.models.derivatives import Derivatives, convert_to_properties
from eosplug.models.temperature_search import MAX_SEARCH_STEPS, SearchDomain, TemperatureSearch
from exporters.onnx.control_flow import (
    emit_compress,
    emit_for_subset,
    emit_gather,
    emit_indices,
    emit_loop,
    emit_scatter,
)
from exporters.onnx.free_energy import emit_derivatives, emit_energy
from exporters.onnx.graph import Graph, Value
from exporters.onnx.temperature_guess import TemperatureGuess
from exporters.onnx.trace import emit_function

_LAST_NEWTON_STEP = 1.5e-6  # relative: on a smooth isochore, the error after it is about its square
_TEMPERATURE_TOLERANCE = 3e-12  # relative. In a cold dome, the error of c is 60 times this.
_ENERGY_ROUND_OFF = 8 * sys.float_info.epsilon


def emit_inversion(
    graph: Graph, model: Model, rho: Value, energy: Value, guess: TemperatureGuess
) -> list[Value]:
    """Add the pressure, temperature, entropy and sound speed at (`rho`, `energy`), and return them."""
    domain = model._build_search_domain()

    def start_search(rho: Tensor, energy: Tensor) -> TemperatureSearch:
        return domain.start_search(guess(rho, energy).clamp(*domain.range))

    def restart_search(t: Tensor, log_step: Tensor) -> TemperatureSearch:
        """Open the bracket again, since the mixtures' energies were approximate. An ended search stays so."""
        search = domain.start_search(t)
        return search._replace(log_step=search.log_step * log_step.sign())

    def test_energy(target: Tensor, t: Tensor, log_step: Tensor, energy: Tensor, cv: Tensor) -> list[Tensor]:
        residual = energy - target
        step = residual / cv
        size, limit = step.abs() / t, _LAST_NEWTON_STEP  # a NaN is on neither side of the limit
        return [
            (size > limit) & (log_step > 0),
            residual,
            cv,
            torch.where(size <= limit, t - step, t),
            log_step,
        ]

    def test_state(rho: Tensor, target: Tensor, t: Tensor, log_step: Tensor, *values: Tensor) -> list[Tensor]:
        state = convert_to_properties(Derivatives(*values), rho, t)
        residual = state.energy - target
        tolerance = _TEMPERATURE_TOLERANCE * state.cv * t + _ENERGY_ROUND_OFF * target.abs()
        is_converged = residual.abs() < tolerance
        pressure = state.pressure - torch.where(is_converged, state.dp_dt * residual / state.cv, 0.0)
        # At a triple point, the residual is latent heat, which adds to the entropy.
        entropy = torch.where(domain.detect_failure(t), state.entropy, state.entropy - residual / t)
        return [~is_converged & (log_step > 0), residual, state.cv, pressure, t, entropy, state.sound_speed]

    def emit_energy_test(body: Graph, rho: Value, target: Value, t: Value, log_step: Value) -> list[Value]:
        return emit_function(body, test_energy, [target, t, log_step, *emit_energy(body, model, rho, t)])

    def emit_state_test(body: Graph, rho: Value, target: Value, t: Value, log_step: Value) -> list[Value]:
        derivatives = emit_derivatives(body, model, rho, t)
        return emit_function(body, test_state, [rho, target, t, log_step, *derivatives])

    inputs = [rho, energy]
    search = emit_function(graph, start_search, inputs)
    results = _emit_search(graph, "temperature", domain, inputs, search, emit_energy_test, output_count=2)
    search = emit_function(graph, restart_search, results)
    return _emit_search(graph, "state", domain, inputs, search, emit_state_test, output_count=4)


def _emit_search(
    graph: Graph,
    name: str,
    domain: SearchDomain,
    inputs: Sequence[Value],
    search: Sequence[Value],
    emit_test: Callable[..., list[Value]],
    output_count: int,
) -> list[Value]:
    """Add a loop over the unfinished states of `search`, and return each state's last outputs.

    `emit_test(body, *inputs, T, log_step)` returns whether each state continues, its residual, the residual's
    derivative in T, and then `output_count` outputs.
    """

    def emit_iteration(body: Graph, active: Value, *carried: Value) -> list[Value]:
        current, outputs = carried[: len(search)], carried[len(search) :]
        t, *_, log_step = current
        continues, residual, derivative, *fields = emit_test(
            body, *emit_gather(body, inputs, active), t, log_step
        )
        remaining = emit_compress(body, emit_indices(body, active), continues)

        def emit_step(branch: Graph) -> list[Value]:
            next_active, *arguments = emit_gather(branch, [active, residual, derivative, *current], remaining)
            return [next_active, *_emit_advance(branch, domain, *arguments)]

        return [*emit_for_subset(body, remaining, emit_step), *emit_scatter(body, outputs, active, fields)]

    # The first iteration overwrites all of the outputs.
    initial = [emit_indices(graph, inputs[0]), *search, *output_count * [inputs[0]]]
    return emit_loop(graph, name, MAX_SEARCH_STEPS, initial, emit_iteration)[-output_count:]


def _emit_advance(graph: Graph, domain: SearchDomain, *arguments: Value) -> list[Value]:
    """Add `domain.advance_search`. The `arguments` are the residual, its derivative and the search."""

    def propose_step(residual: Tensor, derivative: Tensor, *search: Tensor) -> list[Tensor]:
        return domain.propose_step(TemperatureSearch(*search), residual, derivative)

    is_irregular, *proposal = emit_function(graph, propose_step, arguments)
    irregular = emit_compress(graph, emit_indices(graph, arguments[0]), is_irregular)

    def emit_revision(branch: Graph) -> list[Value]:
        return emit_function(
            branch, domain.revise_step, emit_gather(branch, [arguments[2], *proposal], irregular)
        )

    t, low, high, log_step, _ = proposal
    t, log_step = emit_scatter(
        graph, [t, log_step], irregular, emit_for_subset(graph, irregular, emit_revision)
    )
    return [t, low, high, log_step]
