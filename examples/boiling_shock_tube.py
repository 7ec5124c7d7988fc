"""Hot, compressed Mie liquid bursts into its own vapour, and boils as it expands.

Run it with a file name to get a figure.
"""

import sys

import numpy as np

import eosplug
import hydro


def run_shock_tube(cells=400):
    argon = eosplug.mie(repulsive=12, sigma=3.405, epsilon=119.8, molar_mass=39.948)
    liquid = {"material": "argon", "pressure": 0.01, "temperature": 140.0}  # 100 bar
    vapour = {
        "material": "argon",
        "pressure": 5e-4,
        "temperature": 140.0,
        "box": {"lower": [0.0], "upper": [10.0]},
    }
    case = hydro.Case(
        end_time=16.0,
        mesh={"cells": [cells], "lower": [-10.0], "upper": [10.0]},
        materials={"argon": {"eos": eosplug.tabulate(argon)}},
        regions=[liquid, vapour],
    )
    return argon, hydro.run(case)


def plot_result(argon, result, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    tube, diagram = figure.subplots(1, 2)
    tube.plot(result.centers[0], result.rho)
    tube.set(xlabel="x (mm)", ylabel="density (g/cm³)")
    dome = argon.saturation(np.linspace(90, argon.critical_point().temperature - 1e-6, 300))
    diagram.plot(dome.rho_vapour, dome.temperature, "k", dome.rho_liquid, dome.temperature, "k")
    diagram.plot(result.rho, result.temperature, ".")
    diagram.set(xlabel="density (g/cm³)", ylabel="temperature (K)")
    figure.savefig(path)


if __name__ == "__main__":
    argon, result = run_shock_tube()
    phase = argon.state(rho=result.rho, temperature=result.temperature).phase
    print(f"{np.mean(phase == argon.phases.index('liquid+vapour')):.0%} of the tube is boiling.")
    if len(sys.argv) > 1:
        plot_result(argon, result, sys.argv[1])
