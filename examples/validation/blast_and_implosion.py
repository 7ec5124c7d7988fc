"""Sedov's blast wave and Noh's implosion in each geometry, against their similarity solutions."""

import itertools

import numpy as np
from common import COMPUTED, EXACT, create_panels, run_from_command_line
from scipy.integrate import solve_ivp

import hydro
from hydro.case.initial_conditions import initialize_regions

# name: (geometry, axes, dimensions of the flow)
GEOMETRIES = {
    "planar": ("planar", 1, 1),
    "cylindrical": ("cylindrical", 1, 2),
    "spherical": ("spherical", 1, 3),
    "2D planar": ("planar", 2, 2),
    "axisymmetric": ("axisymmetric", 2, 3),
}
# dimensions: (energy, radius of the shock at t = 1), for gamma = 1.4. The planar energy is for one side.
SEDOV = {1: (0.0673185, 0.5), 2: (0.311357, 0.75), 3: (0.851072, 1.0)}
CELLS = {"Sedov": (400, 96), "Noh": (800, 192)}  # along an axis, in 1D and in 2D
DOMAIN_FRACTION = {"2D planar": 1 / 4, "axisymmetric": 1 / 2}


def build_mesh(name, size, cells):
    geometry, axis_count, _ = GEOMETRIES[name]
    return hydro.Mesh(
        [cells] * axis_count, [0] * axis_count, [size] * axis_count, [("wall", "outflow")], geometry
    )


def compute_radii(result):
    return np.sqrt(sum(x**2 for x in np.meshgrid(*result.centers, indexing="ij")))


def compute_sedov_density(xi, dimensions, gamma=1.4):
    """Integrate the similarity equations for velocity f, density g and pressure h inward from the shock."""

    def compute_derivatives(xi, state):
        f, g, h = state
        relative_velocity = f - xi
        equations = [
            [g, relative_velocity, 0],
            [relative_velocity, 0, 1 / g],
            [0, -gamma * relative_velocity / g, relative_velocity / h],
        ]
        return np.linalg.solve(equations, [-(dimensions - 1) * g * f / xi, dimensions * f / 2, dimensions])

    shock = [2 / (gamma + 1), (gamma + 1) / (gamma - 1), 2 / (gamma + 1)]
    profile = solve_ivp(compute_derivatives, (1, 0.1), shock, rtol=1e-10, atol=1e-14, dense_output=True).sol
    return np.where(xi > 1, 1.0, profile(np.clip(xi, 0.1, 1).ravel())[1].reshape(xi.shape))


def run_sedov(name, cells):
    """Return r / shock radius, and the computed and exact densities."""
    _, axis_count, dimensions = GEOMETRIES[name]
    energy, shock = SEDOV[dimensions]
    mesh = build_mesh(name, 1.2 * shock, cells)
    source = hydro.Disc([0] * axis_count, 2.5 * mesh.spacing[0])

    def build_case(source_energy):
        regions = [
            hydro.Region("gas", rho=1, energy=1e-7),
            hydro.Region("gas", 1, source_energy, disc=source),
        ]
        return hydro.Case(1.0, mesh, {"gas": hydro.Material("ideal-gas(gamma=1.4)")}, regions)

    source_mass = (
        (initialize_regions(build_case(1.0)).internal_energy[0] - 1e-7) * mesh.compute_volumes()
    ).sum()
    result = hydro.run(build_case(DOMAIN_FRACTION.get(name, 1) * energy / source_mass))
    xi = compute_radii(result) / shock
    return xi, result.rho, compute_sedov_density(xi, dimensions)


def run_noh(name, cells):
    dimensions = GEOMETRIES[name][2]
    gas = hydro.Material({"model": "ideal-gas", "gamma": 5 / 3})
    inflow = hydro.Region("gas", rho=1, energy=1e-7, radial_velocity=-1.0)
    result = hydro.run(hydro.Case(0.6, build_mesh(name, 1.0, cells), {"gas": gas}, [inflow]))
    xi = compute_radii(result) / 0.2
    inside = xi < 1.5  # the disturbance from the outflow boundary has reached xi = 2
    return (
        xi[inside],
        result.rho[inside],
        np.where(xi < 1, 4**dimensions, (1 + 3 / xi) ** (dimensions - 1))[inside],
    )


def measure_errors(problem, name, cells):
    """Return the profile sorted by radius, and its errors."""
    xi, rho, exact = (values.ravel() for values in problem(name, cells))
    xi, rho, exact = (values[np.argsort(xi)] for values in (xi, rho, exact))
    threshold = (exact[xi < 1][-1] + exact[xi > 1][0]) / 2 if problem is run_noh else 2.0
    errors = {
        "shock radius": abs(xi[rho > threshold][-1] - 1),
        "density L1": np.abs(rho - exact).sum() / exact.sum(),
    }
    if problem is run_noh:
        errors["plateau"] = abs(rho[(xi > 0.5) & (xi < 0.85)].mean() / exact[0] - 1)
    return xi, rho, exact, errors


def main(output_directory):
    figure, grid = create_panels(2, len(GEOMETRIES), height=2.4)
    results = {}
    problems = {"Sedov": run_sedov, "Noh": run_noh}
    for axes, (problem_name, name) in zip(grid, itertools.product(problems, GEOMETRIES), strict=True):
        problem = problems[problem_name]
        title = f"{problem_name}, {name}"
        cells = CELLS[problem_name][GEOMETRIES[name][1] - 1]
        xi, rho, exact, results[title] = measure_errors(problem, name, cells)
        coarse = measure_errors(problem, name, cells // 2)[-1]
        results[title]["order"] = np.log2(coarse["density L1"] / results[title]["density L1"])
        axes.plot(xi, rho, **COMPUTED)
        axes.plot(xi, exact, **EXACT)
        axes.set(xlabel="r / shock radius", xlim=(0, 1.3))
        axes.set_title(title, fontsize=10)
    grid[len(GEOMETRIES)].legend(loc="lower left")
    for axes in grid[:: len(GEOMETRIES)]:
        axes.set_ylabel("density")
    figure.savefig(output_directory / "blast_and_implosion.png")
    return results


if __name__ == "__main__":
    run_from_command_line(main)
