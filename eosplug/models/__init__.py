"""Materials as one Helmholtz free energy A(rho, T) in torch. Every property is a derivative of it.

Its modules reach SciPy's subpackages as attributes of `scipy`, which imports each on first use.
"""

from eosplug.models import explosives, tillotson  # noqa: F401 (each registers its forms)
from eosplug.models.air import Air
from eosplug.models.equilibrium.model import Equilibrium
from eosplug.models.fluid import FluidBranchMixin
from eosplug.models.model import Branch, Model
from eosplug.models.multiphase import Helmholtz, Multiphase
from eosplug.models.registry import load_model
from eosplug.models.storage import register_type

__all__ = [
    "Air",
    "Branch",
    "Equilibrium",
    "FluidBranchMixin",
    "Helmholtz",
    "Model",
    "Multiphase",
    "load_model",
    "register_type",
]
