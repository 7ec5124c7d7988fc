"""Example 3.2 of Kevrekidis et al.: a symplectic network corrects lead under pointwise and manifold losses.

The last panel is the default training, which also matches the labelled phase boundaries.
"""

import matplotlib.pyplot as plt
import numpy as np

import eosplug

fit_range = {"rho": (12.5, 20.0), "temperature": (2000.0, 8000.0)}
rho = np.linspace(12.6, 19.9, 80)[:, None]
temperature = np.linspace(2050, 7950, 80)
truth = eosplug.load_model("lead").state(rho=rho, temperature=temperature).pressure
models = {"perturbed": eosplug.load_model("lead-perturbed")}
for loss in ("l2", "lh*"):
    models[loss] = eosplug.fit("lead-perturbed", "lead", "sc", loss=loss, samples=300, steps=500, **fit_range)
models["default"] = eosplug.fit("lead-perturbed", "lead", "sc", samples=600, steps=50, **fit_range)

error = {}
figure, axes = plt.subplots(1, 4, figsize=(15, 4), layout="constrained", sharey=True)
for axis, (name, model) in zip(axes, models.items(), strict=True):
    percent_error = 100 * (model.state(rho=rho, temperature=temperature).pressure / truth - 1)
    error[name] = np.median(np.abs(percent_error))
    print(f"{name:10}median error in pressure {error[name]:.3f}%")
    mesh = axis.pcolormesh(rho[:, 0], temperature, percent_error.T, cmap="RdBu_r", vmin=-5, vmax=5)
    axis.set(title=name, xlabel="density (g/cm^3)")
axes[0].set(ylabel="temperature (K)")
figure.colorbar(mesh, label="error in pressure (%)")
figure.savefig("symplectic_losses.png")
