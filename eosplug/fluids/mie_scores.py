"""Score the Mie networks on unseen data: `python -m eosplug.fluids.mie_scores DATA_DIRECTORY`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from eosplug.core.state import Array
from eosplug.fluids.mie_fluid import POTENTIALS, mie
from eosplug.fluids.mie_training import HELD_OUT_EXPONENTS, read_table


def _compute_squared_errors(rows: Any, columns: tuple[str, ...], potential: str) -> Array:
    """The mean squared errors of Z and U, on the single-phase branch that a small box samples."""
    errors = []
    for repulsive in np.unique(rows["lr"]):
        rho, temperature, pressure, energy = (rows[name][rows["lr"] == repulsive] for name in columns)
        state = mie(repulsive, potential=potential).state(rho=rho, temperature=temperature, equilibrium=False)
        errors.append([(state.pressure - pressure) / (rho * temperature), state.energy - energy])
    return np.mean(np.hstack(errors) ** 2, axis=1)


def _compute_coexistence_errors(rows: Any, potential: str) -> Array:
    errors = []
    for repulsive in HELD_OUT_EXPONENTS:
        measured = rows[(rows["lr"] == repulsive) & (rows["Tr"] >= 0.55) & (rows["Tr"] <= 0.95)]
        saturation = mie(repulsive, potential=potential).saturation(measured["T*"])
        pairs = (
            (saturation.rho_liquid, "rhol*"),
            (saturation.rho_vapour, "rhov*"),
            (saturation.pressure, "P*"),
        )
        errors.append([values / measured[name] - 1 for values, name in pairs])
    return np.mean(np.abs(np.hstack(errors)), axis=1)


def _select_single_phase_rows(rows: Any, potential: str) -> Array:
    inside = np.zeros(len(rows), bool)
    for repulsive in HELD_OUT_EXPONENTS:
        saturation = mie(repulsive, potential=potential).saturation(rows["T*_sim"])
        inside |= (
            (rows["lr"] == repulsive)
            & (rows["rho*"] > saturation.rho_vapour)
            & (rows["rho*"] < saturation.rho_liquid)
        )
    return rows[~inside]


def compute_scores(data_directory: Path, potential: str) -> dict[str, float]:
    """Mean squared errors of Z and U, and mean relative deviations at coexistence.

    In the two-phase region a simulation box may separate into phases. The "all" scores include those states.
    """
    states = read_table(data_directory, "diff")
    brown = read_table(data_directory, "brown")
    states = states[np.isin(states["lr"], HELD_OUT_EXPONENTS)]
    columns = ("rho*_sim", "T*_sim", "P*_sim", "TotEn_sim")
    brown = brown[brown["is_fluid"] & (brown["lr"] <= 34) & (brown["T_ad"] <= 10)]
    groups = {
        ("Z", "U"): _compute_squared_errors(_select_single_phase_rows(states, potential), columns, potential),
        ("all Z", "all U"): _compute_squared_errors(states, columns, potential),
        ("Brown Z", "Brown U"): _compute_squared_errors(
            brown, ("rho*", "T_ad", "P_ad", "TotEn_ad"), potential
        ),
        ("rho liquid", "rho vapour", "P sat"): _compute_coexistence_errors(
            read_table(data_directory, "vle"), potential
        ),
    }
    return {name: float(x) for names, values in groups.items() for name, x in zip(names, values, strict=True)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    data_directory = parser.parse_args().data_directory
    for name in POTENTIALS:
        print(
            f"{name:8}",
            *(f"{key} {value:.2g}," for key, value in compute_scores(data_directory, name).items()),
        )
