"""The order of accuracy on smooth flows that have exact solutions."""

import numpy as np
from common import create_panels, run_from_command_line
from scipy.optimize import newton

import eosplug
import hydro

GAMMA = 5 / 3


def evaluate_ideal_gas(rho, e):
    """Return P, T and c in closed form, so that no interpolation error limits the convergence."""
    return (GAMMA - 1) * rho * e, e, np.sqrt(GAMMA * (GAMMA - 1) * e)


def evaluate_simple_wave(x, time=0.0):
    """Density, velocity and pressure in a strong sound wave, which would break at t = 0.6."""
    steepening = (GAMMA + 1) / 2
    u = newton(lambda u: u - 0.2 * np.sin(2 * np.pi * (x - (1 + steepening * u) * time)), np.zeros_like(x))
    rho = (1 + (GAMMA - 1) / 2 * u) ** (2 / (GAMMA - 1))
    return rho, [u], rho**GAMMA / GAMMA


def evaluate_vortex(x, y, time=0.0):
    """Density, velocity and pressure in an isentropic vortex, advected diagonally."""
    x = x - time
    y = y - time
    swirl = 5 / (2 * np.pi) * np.exp((1 - x**2 - y**2) / 2)
    rho = (1 - (GAMMA - 1) / (2 * GAMMA) * swirl**2) ** (1 / (GAMMA - 1))
    return rho, [1 - y * swirl, 1 + x * swirl], rho**GAMMA


def evaluate_expansion(r, time=0.0):
    """Density, velocity and pressure in a Gaussian ball of gas, whose speed is proportional to the radius."""
    size = np.sqrt(1 + time**2)
    rho = np.exp(-((r / size) ** 2) / 2) / size**3
    return rho, [r * time / size**2], rho / size**2


# name: (flow, end time, the mesh's lower and upper bounds, boundary, geometry, cell counts)
FLOWS = {
    "simple wave, 1D": (evaluate_simple_wave, 0.3, [0], [1], "periodic", "planar", [100, 200, 400, 800]),
    "vortex, 2D": (evaluate_vortex, 2.0, [-7, -7], [9, 9], "periodic", "planar", [32, 64, 128, 256]),
    "ball, spherical": (
        evaluate_expansion,
        0.5,
        [0],
        [6],
        ["wall", "outflow"],
        "spherical",
        [100, 200, 400, 800],
    ),
}


def compute_density_error(materials, flow, time, lower, upper, boundary, geometry, cells):
    """The mean error of the density."""
    start = hydro.Region(
        "gas", lambda *x: flow(*x)[0], velocity=lambda *x: flow(*x)[1], pressure=lambda *x: flow(*x)[2]
    )
    mesh = hydro.Mesh([cells] * len(lower), lower, upper, boundary, geometry)
    result = hydro.run(hydro.Case(time, mesh, materials, [start], output=hydro.Output(frames=1)))
    return np.abs(result.rho - flow(*np.meshgrid(*result.centers, indexing="ij"), time)[0]).mean()


def main(output_directory):
    figure, (axes,) = create_panels(1, 1, height=3)
    materials = {"gas": hydro.Material(eosplug.Closure.from_function(evaluate_ideal_gas))}
    results = {}
    for name, (*problem, sizes) in FLOWS.items():
        errors = [compute_density_error(materials, *problem, cells) for cells in sizes]
        results[name] = {"error": errors[-1], "order": np.log2(errors[-2] / errors[-1])}
        axes.loglog(sizes, errors, "o-", label=name)
    axes.loglog([40, 400], [1e-4, 1e-6], "k--", linewidth=1, label="second order")
    axes.set(xlabel="cells along an axis", ylabel="L1 error of density")
    axes.legend()
    figure.savefig(output_directory / "smooth_flow.png")
    return results


if __name__ == "__main__":
    run_from_command_line(main)
