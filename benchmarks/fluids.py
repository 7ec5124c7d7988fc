"""The Mie fluid beside teqp's Mie_Chaparro2023, called from Python, on one thread."""

import functools

import numpy as np
import teqp
import torch
from common import measure_cpu_seconds, sample_uniform_states

import eosplug

STATE_COUNT = 1_000_000
SAMPLE_COUNT = 50_000  # teqp takes one state per call, so a sample gives its rate
EXPONENTS = (7, 8, 9, 10, 12, 15, 19, 24, 29, 34)
MOLE_FRACTIONS = np.array([1.0])


def make_teqp_model(exponent):
    return teqp.make_model({"kind": "Mie_Chaparro2023", "model": {"lambda_r": exponent, "lambda_a": 6}})


def trace_teqp_saturation(model, temperatures, liquid, vapour):
    """Each point starts from the last, and the first from our answer."""
    for temperature in temperatures:
        liquid, vapour = model.pure_VLE_T(temperature, liquid, vapour, 10)


def print_row(label, eosplug_seconds, teqp_seconds):
    speedup = teqp_seconds / eosplug_seconds
    print(f"{label:52}{eosplug_seconds * 1e3:>10.1f}{teqp_seconds * 1e3:>10.1f}{speedup:>8.1f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    teqp_model = make_teqp_model(12)
    rho, temperature = sample_uniform_states((0.01, 0.7), (1.0, 6.0), STATE_COUNT)
    sample = list(zip(temperature[:SAMPLE_COUNT], rho[:SAMPLE_COUNT], strict=True))
    curve = np.linspace(0.7, 1.22, 200)
    fluid = eosplug.mie(12)
    first = fluid.saturation(curve[0])
    eosplug_seconds = measure_cpu_seconds(lambda: fluid.state(rho=rho, temperature=temperature), repeat=2)
    pressure_seconds = (
        measure_cpu_seconds(lambda: [teqp_model.get_Ar01(t, r, MOLE_FRACTIONS) for t, r in sample], repeat=2)
        * STATE_COUNT
        / SAMPLE_COUNT
    )
    all_properties_seconds = (
        measure_cpu_seconds(
            lambda: [teqp_model.get_deriv_mat2(t, r, MOLE_FRACTIONS) for t, r in sample], repeat=1
        )
        * STATE_COUNT
        / SAMPLE_COUNT
    )
    teqp_seconds = measure_cpu_seconds(
        lambda: trace_teqp_saturation(teqp_model, curve, first.rho_liquid, first.rho_vapour), repeat=3
    )
    print(f"{'ms':52}{'eosplug':>10}{'teqp':>10}{'ratio':>8}")
    print_row("1e6 states, all properties", eosplug_seconds, all_properties_seconds)
    print_row("1e6 states, teqp giving pressure alone", eosplug_seconds, pressure_seconds)
    print_row(
        "200-point saturation curve",
        measure_cpu_seconds(lambda: fluid.saturation(curve), repeat=3),
        teqp_seconds,
    )
    for exponent in EXPONENTS:
        reference = eosplug.mie(exponent + 1e-9 * (20 - exponent))  # a copy, since models are cached
        curve = np.linspace(0.55, 0.95, 200) * reference.critical_point().temperature
        curve = np.linspace(max(curve[0], 0.6), curve[-1], curve.size)
        first = reference.saturation(curve[0])
        teqp_model = make_teqp_model(exponent)
        new_exponents = iter(exponent + 1e-9 * (20 - exponent) * np.arange(2, 5))
        print_row(
            f"a new exponent's first curve, at {exponent:g}",
            measure_cpu_seconds(
                lambda new=new_exponents, curve=curve: eosplug.mie(next(new)).saturation(curve), repeat=3
            ),
            measure_cpu_seconds(
                functools.partial(
                    trace_teqp_saturation, teqp_model, curve, first.rho_liquid, first.rho_vapour
                ),
                repeat=3,
            ),
        )
