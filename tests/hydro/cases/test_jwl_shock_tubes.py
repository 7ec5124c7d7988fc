"""Lee's and Shyue's JWL shock tubes, with the parameters of LANL's ExactPack, against the JWL formula."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import hydro


class ShockTube(NamedTuple):
    """Two states (rho, P) at rest. The shock runs toward -x, into the `driven` one."""

    parameters: dict
    driven: tuple
    driver: tuple
    end_time: float


TUBES = {
    "Lee": ShockTube(
        {"rho0": 1.905, "a": 632.1, "b": -0.04472, "r1": 11.3, "r2": 1.13, "omega": 0.8938},
        (0.9525, 1.0), (3.81, 2.0), 20.0,
    ),
    "Shyue": ShockTube(
        {"rho0": 1.84, "a": 8.545, "b": 0.205, "r1": 4.6, "r2": 1.35, "omega": 0.25},
        (1.0, 0.5), (1.7, 10.0), 12.0,
    ),
}  # fmt: skip


def compute_pressure_at_zero_energy(rho, rho0, a, b, r1, r2, omega):
    volume = rho0 / rho
    return sum(k * (1 - omega / (r * volume)) * np.exp(-r * volume) for k, r in ((a, r1), (b, r2)))


def compute_reference(tube):
    """Return the star state (P, u, rho_left, rho_right) and the corners (x / t, rho) of the solution."""
    omega = tube.parameters["omega"]

    def compute_energy(rho, pressure):
        return (pressure - compute_pressure_at_zero_energy(rho, **tube.parameters)) / (omega * rho)

    def compute_sound_speed(rho, pressure):
        energy_derivative = compute_energy(rho + 1e-20j, pressure).imag / 1e-20
        return np.sqrt(omega * rho * (pressure / rho**2 - energy_derivative))

    def compute_fan_derivatives(pressure, state):
        sound_speed = compute_sound_speed(state[0], pressure)
        return sound_speed**-2, 1 / (state[0] * sound_speed)

    def solve_shock(pressure):
        rho0, pressure0 = tube.driven

        def compute_residual(rho):
            work = (pressure + pressure0) / 2 * (1 / rho0 - 1 / rho)
            return compute_energy(rho, pressure) - compute_energy(rho0, pressure0) - work

        rho = brentq(compute_residual, rho0, (1 + 2 / omega) * rho0)
        return rho, -np.sqrt((pressure - pressure0) * (1 / rho0 - 1 / rho))

    bounds = tube.driver[1], 1.01 * tube.driven[1]
    options = {"rtol": 1e-11, "atol": 1e-13, "dense_output": True}
    fan = solve_ivp(compute_fan_derivatives, bounds, [tube.driver[0], 0], **options).sol
    pressure = brentq(lambda pressure: solve_shock(pressure)[1] - fan(pressure)[1], *bounds)
    shocked_rho, velocity = solve_shock(pressure)
    shock_speed = velocity * shocked_rho / (shocked_rho - tube.driven[0])
    fan_pressure = np.linspace(pressure, tube.driver[1], 2000)
    fan_rho, fan_velocity = fan(fan_pressure)
    fan_speed = fan_velocity + compute_sound_speed(fan_rho, fan_pressure)
    speeds = np.r_[shock_speed, shock_speed, velocity, velocity, fan_speed]
    densities = np.r_[tube.driven[0], shocked_rho, shocked_rho, fan_rho[0], fan_rho]
    return (pressure, velocity, shocked_rho, fan_rho[0]), (speeds, densities)


@pytest.mark.parametrize("tube", TUBES.values(), ids=TUBES)
def test_exact_riemann_matches_integrated_jwl_formula(tube):
    star, corners = compute_reference(tube)
    eos = {"model": "jwl"} | tube.parameters
    solution = hydro.exact_riemann(
        *(hydro.Side(eos, rho=r, pressure=p) for r, p in (tube.driven, tube.driver))
    )
    actual = solution.pressure, solution.velocity, solution.rho_left, solution.rho_right
    assert actual == pytest.approx(star, rel=1e-5)
    speed = np.linspace(-50, 50, 101) / tube.end_time
    assert solution.sample(speed).rho == pytest.approx(np.interp(speed, *corners), rel=1e-4)


@pytest.mark.parametrize("tube", TUBES.values(), ids=TUBES)
def test_solver_converges_to_integrated_jwl_formula(tube):
    (pressure, velocity, *_), corners = compute_reference(tube)
    materials = {"products": hydro.Material({"model": "jwl"} | tube.parameters)}
    regions = [
        hydro.Region("products", rho=tube.driven[0], pressure=tube.driven[1]),
        hydro.Region("products", rho=tube.driver[0], pressure=tube.driver[1], surface=hydro.Surface(0.0)),
    ]
    errors = []
    for cell_count in 800, 6400:
        result = hydro.run(
            hydro.Case(tube.end_time, hydro.Mesh([cell_count], [-50], [50]), materials, regions)
        )
        speed = result.centers[0] / tube.end_time
        errors.append(np.abs(result.rho - np.interp(speed, *corners)).mean() / result.rho.mean())
    assert np.log(errors[0] / errors[1]) / np.log(8) > 0.6  # a captured contact converges at order 2/3
    assert errors[1] < 0.002
    behind_shock = np.abs(speed - (corners[0][0] + velocity) / 2) < (velocity - corners[0][0]) / 4
    assert result.pressure[behind_shock].mean() == pytest.approx(pressure, rel=0.005)
    assert result.velocity[0][behind_shock].mean() == pytest.approx(velocity, rel=0.005)


def test_explosive_below_its_cold_curve_runs_without_a_warning(caplog):
    case = hydro.Case(
        end_time=0.1,
        mesh=hydro.Mesh([10], [0], [1]),
        materials={"solid": hydro.Material("jwl(rho0=1.8, a=50000, b=-4, r1=11, r2=1.1, omega=0.9)")},
        regions=[hydro.Region("solid", rho=3.6, pressure=172.37)],
    )
    assert hydro.run(case).pressure == pytest.approx(172.37)
    assert not [record for record in caplog.records if record.name != "eosplug.progress"]
