"""The elastic-plastic piston, and the stopping radius of a collapsing beryllium shell."""

import numpy as np
from common import CASES, COMPUTED, EXACT, create_panels, run_from_command_line
from scipy.optimize import brentq

import hydro

COPPER = {"model": "mie-gruneisen", "rho0": 8.93, "c0": 3.94, "s": 1.49, "gamma0": 2.0}
STRENGTH = hydro.Strength(shear_modulus=45.0, yield_stress=0.09)
PISTON_SPEED = 0.02


def solve_jump_at_yield(eos, upstream, rho):
    """The speed of a wave, and the (rho, velocity, stress, energy) at yield behind it."""
    rho0, velocity0, stress0, energy0 = upstream
    volume_jump = 1 / rho0 - 1 / rho

    def compute_stress(energy):
        return eos(rho, energy).pressure + 2 / 3 * STRENGTH.yield_stress

    energy = brentq(
        lambda e: energy0 + (compute_stress(e) + stress0) / 2 * volume_jump - e, energy0, energy0 + 0.01
    )
    velocity_jump = np.sqrt((compute_stress(energy) - stress0) * volume_jump)
    return velocity0 + velocity_jump / (rho0 * volume_jump), (
        rho,
        velocity0 + velocity_jump,
        compute_stress(energy),
        energy,
    )


def run_piston(axes):
    """In the piston's frame, copper flows onto a wall. An elastic wave runs ahead of the plastic shock."""
    block = hydro.Region("copper", pressure=1e-4, temperature=298.15, velocity=[-PISTON_SPEED])
    mesh = hydro.Mesh([1000], [0], [10], ["wall", "outflow"])
    case = hydro.Case(1.8, mesh, {"copper": hydro.Material(COPPER, STRENGTH)}, [block])
    result = hydro.run(case)
    eos = case.closures["copper"]

    start = eos.ambient()
    rest = start.rho, -PISTON_SPEED, start.pressure, start.energy
    yield_density = start.rho * np.exp(STRENGTH.yield_stress / (2 * STRENGTH.shear_modulus))
    elastic_speed, elastic = solve_jump_at_yield(eos, rest, yield_density)
    final_rho = brentq(
        lambda rho: solve_jump_at_yield(eos, elastic, rho)[1][1], 1.0001 * yield_density, 1.02 * yield_density
    )
    plastic_speed, plastic = solve_jump_at_yield(eos, elastic, final_rho)

    x = result.centers[0]
    stress = result.pressure - result.fields["stress/xx"]
    speed = x / result.time
    axes.plot(x, stress, **COMPUTED)
    axes.plot(
        x,
        np.select([speed < plastic_speed, speed < elastic_speed], [plastic[2], elastic[2]], rest[2]),
        **EXACT,
    )
    axes.set(title="Elastic-plastic piston", xlabel="x (mm)", ylabel="normal stress (GPa)")
    axes.legend()

    def find_front_speed(level):
        return speed[stress > level][-1]

    return {
        "plastic stress": abs(np.interp(plastic_speed / 2, speed, stress) / plastic[2] - 1),
        "elastic stress": abs(np.interp((plastic_speed + elastic_speed) / 2, speed, stress) / elastic[2] - 1),
        "plastic speed": abs(find_front_speed((plastic[2] + elastic[2]) / 2) / plastic_speed - 1),
        "elastic speed": abs(find_front_speed(elastic[2] / 2) / elastic_speed - 1),
    }


def run_shell(axes):
    inner = hydro.run(CASES / "beryllium_shell.toml").growth
    axes.plot(inner.time, inner.position, **COMPUTED)
    axes.axhline(50.0, **EXACT | {"label": "energy balance"})
    axes.set(title="Beryllium shell", xlabel="time (µs)", ylabel="inner radius (mm)")
    axes.legend()
    return inner.position.min()


def main(output_directory):
    figure, grid = create_panels(1, 2, height=3)
    results = {"piston errors": run_piston(grid[0]), "stopping radius": run_shell(grid[1])}
    figure.savefig(output_directory / "strength.png")
    return results


if __name__ == "__main__":
    run_from_command_line(main)
