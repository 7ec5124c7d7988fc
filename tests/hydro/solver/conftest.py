import math

import numpy as np
import pytest

import eosplug
import hydro
from hydro.simulation import Simulation


@pytest.fixture(scope="session")
def ideal_gas():
    """A user-defined closure: an ideal gas with gamma = 1.4."""

    def evaluate_ideal_gas(rho, e):
        return 0.4 * rho * e, e / 7.18e-4, math.sqrt(0.56 * e)

    return eosplug.Closure.from_function(evaluate_ideal_gas)


@pytest.fixture(scope="session")
def build_materials():
    """Builds a case's materials from the built-in tables, which are loaded once."""
    tables = {name: eosplug.load(name) for name in ("air", "tantalum", "lead", "copper")}

    def build_case_materials(*names, strength=False):
        return {
            name: hydro.Material(tables[name], name if strength and name != "air" else None) for name in names
        }

    return build_case_materials


@pytest.fixture(scope="session")
def run_and_check_conservation():
    """Runs a case to its end, and checks that mass, momentum and energy are conserved to round-off."""

    def run_case(case, **options):
        simulation = Simulation(case, **options)
        initial_totals = simulation.compute_totals()
        simulation.advance_to(case.end_time)
        domain_totals = simulation.compute_totals()
        outflow_totals = simulation.compute_outflow_totals()
        energy_scale = max(abs(initial_totals.energy), abs(domain_totals.energy), abs(outflow_totals.energy))
        total_mass = initial_totals.mass.sum()
        mass_error = domain_totals.mass + outflow_totals.mass - initial_totals.mass
        momentum_error = domain_totals.momentum + outflow_totals.momentum - initial_totals.momentum
        energy_error = domain_totals.energy + outflow_totals.energy - initial_totals.energy
        first_conserved_axis = 1 if case.mesh.radial_power else 0  # hoop stress changes radial momentum
        assert np.abs(mass_error).max() < 1e-12 * total_mass
        assert np.all(
            np.abs(momentum_error[first_conserved_axis:]) < 1e-12 * np.sqrt(energy_scale * total_mass)
        )
        assert abs(energy_error) < 1e-12 * energy_scale
        return simulation

    return run_case
