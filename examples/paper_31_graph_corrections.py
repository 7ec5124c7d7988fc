"""Example 3.1 of Kevrekidis et al.: a network alone (GC) fails at melting, where the additive one does not.

The base is copper with a wrong thermal pressure in both phases alike, so that its melting line
is nearly right, as the paper's is.
"""

import matplotlib.pyplot as plt
import numpy as np

import eosplug

copper = eosplug.load_model("copper")
base = copper.with_parameters(
    {key: 1.5 * x for key, x in copper.parameters.items() if key.endswith(".electronic")}
)
fit_range = {"rho": (9.0, 11.0), "temperature": (1000.0, 5000.0)}
rho = np.linspace(9.05, 10.95, 120)[:, None]
temperature = np.linspace(1050, 4950, 120)
truth = copper.state(rho=rho, temperature=temperature)
melting = truth.phase == copper.phases.index("fcc+liquid")

error = {}
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained", sharey=True)
for axis, method in zip(axes, ("gc", "agc"), strict=True):
    model = eosplug.fit(base, copper, method, samples=600, steps=25, **fit_range)
    entropy_error = model.state(rho=rho, temperature=temperature, equilibrium=False).entropy - truth.entropy
    error[method] = np.sqrt(np.mean(entropy_error[melting] ** 2)) * 1e6
    print(f"{method:4}RMS entropy error in melting copper: {error[method]:.2f} J/kg/K")
    mesh = axis.pcolormesh(rho[:, 0], temperature, 1e6 * entropy_error.T, cmap="RdBu_r", vmin=-10, vmax=10)
    axis.set(title=method.upper(), xlabel="density (g/cm^3)")
axes[0].set(ylabel="temperature (K)")
figure.colorbar(mesh, label="error in entropy (J/kg/K)")
figure.savefig("graph_corrections.png")
