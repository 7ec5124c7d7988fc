"""Example 3.4 of Kevrekidis et al.: fit a template to melting copper, then edit it."""

import matplotlib.pyplot as plt
import numpy as np
import torch

import eosplug
from eosplug.fitting.corrections.paper_baseline import minimize_with_lbfgs
from eosplug.fitting.results import convexify_model
from eosplug.fitting.templates import Transition
from eosplug.models.derivatives import compute_properties

template = Transition(location=0.1, strength=0.12, gas_constant=1.3e-4, solid="fcc")
model = eosplug.fit(
    template, "copper", "esc", rho=(9.0, 11.0), temperature=(2200, 3600), samples=600, steps=80
)
print(model.report.text())

# The trained network is fixed, while the template's parameter changes.
rho = np.linspace(9.05, 10.95, 400)
melting_rho = {}
figure, axis = plt.subplots(layout="constrained")
for location in (0.098, 0.1, 0.102):
    edited = model.bare.with_parameters({"location": location})
    state = edited.state(rho=rho, temperature=2900.0)
    melting_rho[location] = rho[state.phase == edited.phases.index("fcc+liquid")].mean()
    print(f"location {location}: melts at {melting_rho[location]:.3f} g/cm^3")
    axis.plot(rho, 1e6 * state.entropy, label=f"location {location}")
axis.plot(
    rho, 1e6 * eosplug.load_model("copper").state(rho=rho, temperature=2900.0).entropy, "k:", label="copper"
)
axis.set(xlabel="density (g/cm^3)", ylabel="entropy (J/kg/K)", title="at 2900 K")
axis.legend()
figure.savefig("template.png")

# Gradients reach the template through the network, so its parameters can be fitted afterwards.
points = torch.tensor(rho[::4]), torch.full((100,), 2900.0, dtype=torch.float64)
target_entropy = compute_properties(edited.free_energy, *points).entropy


def compute_loss(change):
    trial = model.bare.with_parameters({"location": 0.1 + 0.002 * change[0]})
    entropy = compute_properties(trial.free_energy, *points, create_graph=True).entropy
    return (1e6 * (entropy - target_entropy)).square().mean()


solution = minimize_with_lbfgs(compute_loss, torch.zeros(1, dtype=torch.float64), steps=15)
recovered = 0.1 + 0.002 * solution.item()
print(f"The gradient recovers the location {recovered:.5f}")
convexify_model(edited).save("edited.model")
