"""Reproduce the shipped Mie weights: `python -m eosplug.fluids.mie_training DATA [OUTPUT]`.

The data are Chaparro and Muller's simulations. Their pressures are those of a potential shifted
to zero at the cut-off, since the step there exerts no force, while their energies include that step.
No free energy has both, so there are two networks: one consistent, and one closest to the data.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from eosplug.core.errors import EosError
from eosplug.core.state import Array
from eosplug.fitting.networks import Mlp
from eosplug.fluids.mie_fluid import POTENTIALS, WEIGHTS_DIRECTORY
from eosplug.fluids.network import (
    CUTOFF_RADIUS,
    NetworkFluid,
    compute_shift_energy,
    compute_van_der_waals_constant,
)
from eosplug.fluids.observables import compute_default_uncertainty
from eosplug.fluids.training import TrainingData, initialize_weights, train_network
from eosplug.models import Multiphase
from eosplug.models.model import to_float64_tensor

HELD_OUT_EXPONENTS = (11, 17, 24, 31)
_NETWORK = Mlp((16, 16, 16), 3)
_RANGES = (1e-5, 1.27), (0.59, 10.05)
_DILUTE_DENSITY = 1e-5  # a density at which the third virial coefficient is negligible


def read_table(data_directory: Path, name: str) -> Any:
    """One of the authors' files, as a structured array."""
    path = data_directory / f"mieparticle-{name}.csv"
    if not path.is_file():
        raise EosError(f"There is no {path}. The data are in 2_databases of gustavochm/Chaparro-PhD-Thesis.")
    return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8", deletechars="")


def _convert_simulations(rows: Any) -> Array:
    """Rows of exponent, rho, T, Z, U and the error of both. Their *_std columns are spreads, not errors."""
    rho = rows["rho*_sim"]
    temperature = rows["T*_sim"]
    z = rows["P*_sim"] / (rho * temperature)
    errors = compute_default_uncertainty("energy", to_float64_tensor(rho), to_float64_tensor(z)).numpy()
    return np.array([rows["lr"], rho, temperature, z, rows["TotEn_sim"], errors])


def _convert_virial_coefficients(rows: Any) -> Array:
    """Such rows from the second virial coefficients of the full potential, with its tail subtracted."""
    repulsive = rows["lr"]
    temperature = rows["T*"]
    tail_energy = -2 * np.pi * compute_van_der_waals_constant(repulsive, CUTOFF_RADIUS)
    second = rows["B2*"] - (tail_energy + compute_shift_energy(repulsive)) / temperature
    energy = 1.5 * temperature - _DILUTE_DENSITY * (temperature**2 * rows["dB2*_dT*"] + tail_energy)
    errors = _DILUTE_DENSITY * 0.01 * (2 + np.abs(second))
    return np.array(
        [repulsive, 0 * errors + _DILUTE_DENSITY, temperature, 1 + _DILUTE_DENSITY * second, energy, errors]
    )


def main(data_directory: Path, output_directory: Path, steps: int = 250) -> None:
    virial = read_table(data_directory, "virial-coefficients")[::3]
    table = np.hstack(
        [
            _convert_simulations(read_table(data_directory, "diff")),
            _convert_virial_coefficients(virial[virial["T*"] <= 10]),
        ]
    )
    repulsive, rho, temperature, z, energy, errors = to_float64_tensor(
        table[:, ~np.isin(table[0], HELD_OUT_EXPONENTS)]
    )

    def fit_weights(
        energy: Tensor, errors: Tensor, energy_error_factor: float, steps: int, start: Tensor | None
    ) -> Tensor:
        columns = {"compressibility_factor": (z, errors), "energy": (energy, energy_error_factor * errors)}
        data = TrainingData(rho, temperature, compute_van_der_waals_constant(repulsive), columns)
        if start is None:
            start = initialize_weights(_NETWORK, data, seed=0, monatomic=True)
        return train_network(_NETWORK, data, steps, monatomic=True, start=start)

    shifted = fit_weights(energy - compute_shift_energy(repulsive) * rho, errors, 1.0, steps, None)
    # Down-weight hot states and the energy, where the data's inconsistency affects coexistence least.
    cut = fit_weights(energy, errors * temperature.clamp(max=4.0) / 1.3, 1.7, steps // 4, shifted)
    for potential, weights in (("shifted", shifted), ("cut", cut)):
        fluid = NetworkFluid(_NETWORK, weights, 12.0)
        Multiphase("mie", {"fluid": fluid}, *_RANGES, units="reduced").save(
            output_directory / POTENTIALS[potential]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path, nargs="?", default=WEIGHTS_DIRECTORY)
    main(**vars(parser.parse_args()))
