"""A correction that holds its relative error over many decades of pressure, on a real table.

Usage: python multiscale_iron.py NEW-SESAME-STD.TXT, with ANEOS iron by S. T. Stewart
(doi:10.5281/zenodo.3866507). The base is that table perturbed at every scale.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import eosplug
from eosplug.fitting.arguments import as_model
from eosplug.models import Model

iron = as_model(sys.argv[1])
fit_range = {"rho": (1e-4, 20.0), "temperature": (1.2e4, 1e6)}


def compute_perturbed_energy(rho, temperature):
    """Heavier atoms, and a temperature scale that drifts with density."""
    return 0.8 * iron.free_energy(0.93 * rho, temperature * (1.1 + 0.1 * (rho.log() / 4).tanh()))


class PerturbedIron(Model):
    name = "perturbed iron"
    rho_range = fit_range["rho"]
    temperature_range = fit_range["temperature"]
    free_energy = staticmethod(compute_perturbed_energy)


model = eosplug.fit(PerturbedIron(), iron, "agc", samples=1500, steps=50, **fit_range)

rng = np.random.default_rng(1)
inputs = {name: np.exp(rng.uniform(*np.log(bounds), 20_000)) for name, bounds in fit_range.items()}
pressure = iron.state(**inputs).pressure
decades = np.floor(np.log10(pressure))
populated_decades = [decade for decade in np.unique(decades) if np.sum(decades == decade) >= 100]
error = {}
figure, axis = plt.subplots(layout="constrained")
for name, material in (("base", PerturbedIron()), ("corrected", model)):
    relative = np.abs(material.state(**inputs).pressure / pressure - 1)
    error[name] = np.array([np.quantile(relative[decades == decade], 0.9) for decade in populated_decades])
    axis.loglog(pressure[:3000], relative[:3000], ".", markersize=2, label=name)
print("From (GPa)   90% of pressures are within: base, corrected")
for decade, before, after in zip(populated_decades, *error.values(), strict=True):
    print(f"{10**decade:10g}{before:10.1%}{after:10.2%}")
axis.set(xlabel="pressure (GPa)", ylabel="relative error in pressure", ylim=(1e-6, 1))
axis.legend()
figure.savefig("multiscale_iron.png")
