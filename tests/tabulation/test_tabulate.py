import numpy as np
import pytest
import torch

import eosplug
from eosplug import EosError


def compute_solid_free_energy(rho, temperature):
    """A Murnaghan cold curve with Einstein vibrations and Sommerfeld electrons."""
    x = rho / 8.9
    cold = 140 / 8.9 / 4 * (x**3 / 3 + 1 / x - 4 / 3)
    theta = 240 * x**1.5
    return (
        cold + 4e-4 * temperature * torch.log(1 - torch.exp(-theta / temperature)) - 5e-9 * temperature**2 / x
    )


def compute_p99_errors(eos, expected):
    actual = eos(expected.rho, expected.energy)
    scale = np.maximum(np.abs(expected.pressure), 0.01 * expected.rho * expected.sound_speed**2)
    errors = (
        (actual.pressure - expected.pressure) / scale,
        actual.temperature / expected.temperature - 1,
        actual.sound_speed / expected.sound_speed - 1,
    )
    return np.quantile(np.abs(errors), 0.99, axis=1)


def test_smooth_table_meets_tolerance_within_16_megabytes(sample_log_uniform):
    model = eosplug.Helmholtz(compute_solid_free_energy, rho=(8, 30), temperature=(200, 1e5))
    eos = eosplug.tabulate(model)
    measured = compute_p99_errors(eos, model.state(**sample_log_uniform((8, 30), (200, 1e5), 20_000, seed=7)))
    assert (measured < [1e-6, 1e-6, 1e-4]).all()
    assert eos.data.nbytes < 16e6
    assert eos.info["error"]["temperature"]["p99"] == pytest.approx(measured[1], rel=0.3)
    assert eosplug.tabulate(model, tolerance=1e-4).data.nbytes < eos.data.nbytes / 5


def test_lead_table_meets_tolerance_in_published_range(sample_log_uniform):
    expected = eosplug.load_model("lead").state(
        **sample_log_uniform((10, 62.5), (131, 36426), 40_000, seed=7)
    )
    assert (compute_p99_errors(eosplug.load("lead"), expected)[:2] < 1e-4).all()


def test_tabulate_applies_maxwell_construction(sample_log_uniform):
    def compute_fluid_free_energy(rho, temperature):  # the critical point is at rho = T = P = 1
        return -8 / 3 * temperature * (torch.log(1 / rho - 1 / 3) + 1.5 * torch.log(temperature)) - 3 * rho

    eos = eosplug.tabulate(
        eosplug.Helmholtz(compute_fluid_free_energy, rho=(0.01, 2.7), temperature=(0.6, 5))
    )
    # Equal areas at T = 0.9 give P = 0.6470 between rho = 0.4257 and 1.6573.
    assert eos.state(rho=[0.5, 1.0, 1.6], temperature=0.9).pressure == pytest.approx(0.6470, rel=1e-3)
    states = eos.state(**sample_log_uniform(eos.rho_range, eos.temperature_range, 300_000))
    assert not states.status.any()
    assert states.cv.min() > 0


def test_tabulate_warns_when_size_limit_prevents_tolerance(caplog):
    model = eosplug.Helmholtz(compute_solid_free_energy, rho=(8, 30), temperature=(200, 1e5))
    assert eosplug.tabulate(model, tolerance=1e-10, max_megabytes=1).data.nbytes < 1e6
    assert "not 1.0e-10" in caplog.text


def test_tabulate_rejects_invalid_arguments():
    with pytest.raises(EosError, match="needs a model"):
        eosplug.tabulate("lead")
    with pytest.raises(EosError, match="tolerance"):
        eosplug.tabulate(eosplug.load_model("air"), tolerance=0)
    with pytest.raises(EosError, match="does not rise"):
        eosplug.tabulate(
            eosplug.Helmholtz(lambda rho, t: t * torch.log(rho * t), rho=(1, 2), temperature=(1, 2))
        )


@pytest.mark.parametrize("name", ["lead", "ideal-gas"])
def test_tabulate_keeps_within_max_megabytes(name):
    assert eosplug.tabulate(eosplug.load_model(name), max_megabytes=1).data.nbytes <= 1e6


def test_tighter_tolerance_is_no_worse_than_default():
    def get_max_p99(table):
        return max(table.info["error"][field]["p99"] for field in ("pressure", "temperature"))

    tight = eosplug.tabulate(eosplug.load_model("copper"), tolerance=1e-8)
    assert tight.data.nbytes <= 64e6
    assert get_max_p99(tight) <= 1.1 * get_max_p99(eosplug.load("copper"))
