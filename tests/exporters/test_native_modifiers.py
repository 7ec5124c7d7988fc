"""Every function of the native library honours a modified handle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eosplug
from eosplug import EosError, Status

MODIFIERS = st.one_of(
    st.tuples(st.just("shift_energy"), st.floats(-5, 5)),
    st.tuples(st.just("scale_density"), st.floats(0.5, 2)),
    st.tuples(st.just("add_ramp"), st.floats(3, 8), st.floats(20, 90), st.floats(1, 10), st.floats(0.5, 1)),
    st.tuples(st.just("add_porous_ramp"), st.floats(1.05, 3), st.floats(0.01, 0.5), st.floats(1, 5)),
)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-9)


@given(modifiers=st.lists(MODIFIERS, min_size=1, max_size=3), count=st.sampled_from([1, 7, 1100]))
def test_modified_handle_matches_python(open_native, native_directory, copper, modifiers, count):
    table, closure = open_native(native_directory / "copper.eos"), copper
    for name, *arguments in modifiers:
        try:
            closure = getattr(eosplug, name)(closure, *arguments)
        except EosError:
            with pytest.raises(EosError, match=f"Invalid eosplug_{name}"):
                table.apply_modifier(name, *arguments)
            continue
        base, table = table, table.apply_modifier(name, *arguments)
        base.close()
    random = np.random.default_rng(count)
    rho = closure.rho_range[1] * random.uniform(0.05, 0.4, count)
    state = closure.state(rho=rho, temperature=np.exp(random.uniform(np.log(200), np.log(2e4), count)))
    assert_close(table.call_function("eval", rho, state.energy, output_count=3), closure(rho, state.energy))
    (pressure,) = table.call_function("eval_pressure", rho, state.energy, output_count=1, has_status=False)
    assert_close(pressure, state.pressure)
    for name in ("energy", "temperature", "entropy"):
        fields = table.evaluate_fields(rho, name, getattr(state, name))
        for field in table.FIELDS[:7]:
            assert_close(getattr(fields, field), getattr(state, field))
    assert_close(
        table.evaluate_fields(rho, "energy", state.energy, ["sound_speed"]).sound_speed, state.sound_speed
    )
    assert_close(fields.dp_drho_t, state.isothermal_modulus / rho)
    dp_drho, dp_de, _ = table.call_function("eval_derivatives", rho, state.energy, output_count=2)
    assert_close(dp_drho, state.sound_speed**2 - state.gruneisen * state.pressure / rho)
    assert_close(dp_de, state.gruneisen * rho)
    pressure = random.uniform(-1, 8, count)
    expected = closure.state(rho=rho, pressure=pressure)
    assert_close(table.call_function("eval_rho_p", rho, pressure, output_count=3)[0], expected.energy)
    expected = closure.state(pressure=pressure, temperature=state.temperature)
    actual = table.call_function("eval_p_t", pressure, state.temperature, output_count=3)
    assert_close(actual[:3], [expected.rho, expected.energy, expected.sound_speed])
    assert_close(actual[3] & Status.INVALID, expected.status & Status.INVALID)
    assert_close(table.evaluate_fractions(rho, state.energy), list(state.phase_fractions.values()))
    assert table.properties.rho_max == pytest.approx(closure.rho_range[1])
    assert table.properties.atomic_mass == pytest.approx(closure.constants["molar_mass"])
    table.close()


def test_scaled_and_shifted_gas_has_closed_form_derivatives_and_properties(open_native, ideal_gas):
    base = open_native(ideal_gas)
    table = base.apply_modifier("scale_density", 3.0).apply_modifier("shift_energy", -2.0)
    gas_constant, cv = 3 * 0.4 * 7.18e-4, 3 * 7.18e-4
    derivatives = table.call_function("eval_derivatives_rho_t", 0.5, [300.0, 300.0], output_count=4)[:4]
    expected = np.array([gas_constant * 300, gas_constant * 0.5, 0, cv])
    np.testing.assert_allclose(np.transpose(derivatives), [expected] * 2, 1e-3, 1e-6)
    assert table.properties.energy_max == pytest.approx(cv * base.properties.temperature_max - 2, 1e-2)
    assert table.call_function("eval_cold_curve", 0.5, output_count=3)[0] == pytest.approx(-2)


def test_modified_metal_has_similar_melting_and_energy_derivative(open_native, native_directory):
    base = open_native(native_directory / "copper.eos")
    table = base.apply_modifier("scale_density", 2.0).apply_modifier("add_porous_ramp", 1.5, 0.1, 2.0)
    rho = np.array([8.93, 12.0])
    np.testing.assert_array_equal(
        table.call_function("eval_melting", rho / 2, output_count=2, has_status=False),
        base.call_function("eval_melting", rho, output_count=2, has_status=False),
    )
    rho = np.array([3.5, 4.2, 6.0])  # on the ramp, over the dome and over tension, and then past it
    fields = table.evaluate_fields(rho, "temperature", 500.0)
    high, low = (table.evaluate_fields(rho + step, "temperature", 500.0) for step in (1e-5, -1e-5))
    np.testing.assert_allclose(fields.de_drho_t, (high.energy - low.energy) / 2e-5, 1e-5, 1e-8)
    np.testing.assert_allclose(fields.dp_drho_t, (high.pressure - low.pressure) / 2e-5, 1e-5)
    assert table.properties.pressure_min == 0
    assert table.properties.reference_density == pytest.approx(8.93 / 3, 1e-3)
    assert np.isnan(table.properties.cavitation_density)


def test_modifier_reports_invalid_argument(open_native, native_directory):
    with pytest.raises(EosError, match=r"Invalid eosplug_scale_density\(table, -1\): scale must be"):
        open_native(native_directory / "copper.eos").apply_modifier("scale_density", -1.0)
