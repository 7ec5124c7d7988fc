import pytest
import torch

import eosplug


@pytest.fixture(scope="session")
def gas():
    """An ideal gas with gamma = 1.4 and cv = 1e-3."""

    def compute_free_energy(rho, temperature):
        return 1e-3 * temperature * (0.4 * torch.log(rho) - torch.log(temperature))

    return eosplug.tabulate(eosplug.Helmholtz(compute_free_energy, rho=(0.1, 10), temperature=(100, 1e4)))


@pytest.fixture(scope="session")
def lead():
    return eosplug.load("lead")
