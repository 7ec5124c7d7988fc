"""Example 3.3 of Kevrekidis et al.: a symplectic network maps copper onto lead, a very different metal."""

import matplotlib.pyplot as plt
import numpy as np

import eosplug

model = eosplug.fit("copper", "lead", "esc", rho=(10.5, 13.0), temperature=(400, 8000), samples=800, steps=60)
print(model.report.text())

temperature = np.geomspace(410, 7900, 300)
materials = {
    "copper": eosplug.load_model("copper"),
    "lead": eosplug.load_model("lead"),
    "copper, mapped": model,
}
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for (name, material), style in zip(materials.items(), ("C3", "C0", "k--"), strict=True):
    state = material.state(rho=11.5, temperature=temperature)
    axes[0].semilogx(temperature, 1e6 * state.entropy, style, label=name)
    axes[1].semilogx(temperature, state.pressure, style)
axes[0].set(xlabel="temperature (K)", ylabel="entropy (J/kg/K)", title="at 11.5 g/cm^3")
axes[1].set(xlabel="temperature (K)", ylabel="pressure (GPa)")
axes[0].legend()
figure.savefig("copper_to_lead.png")
