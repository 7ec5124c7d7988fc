"""Example B.1 of Kevrekidis et al.: which losses let a symplectic network move a kink?

A translation solves the paper's pair of curves except at their ends, so a second pair also
changes the slopes on both sides of the kink. As the paper warns, some seeds move the kink only
partially. Each Henon map has a potential of its own, since a layer of four equal maps translates poorly.
"""

import matplotlib.pyplot as plt
import torch

from eosplug.fitting.corrections.paper_baseline import make_manifold_objective, minimize_with_adam
from eosplug.fitting.henon import Point, UntiedNet
from eosplug.fitting.networks import Mlp

X = torch.linspace(-2, 2, 100, dtype=torch.float64)[:, None]
# name: (source curve, its kink, target curve, its kink)
PAIRS = {
    "paper": (lambda x: (x - 1).abs(), 1.0, lambda x: x.abs() + 1, 0.0),
    "harder": (lambda x: (x - 0.5).abs(), 0.5, lambda x: torch.maximum(-0.6 * x, 1.5 * x) + 0.3, 0.0),
}
LOSSES = ("l2", "lh*", "lhx*")
net = UntiedNet(4 * (Mlp((5, 5), inputs=1),), dimension=1)


def sample_curve(curve, x):
    return Point(x, curve(x), 0 * x[:, 0])


kink_error = {}
figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
for row, (name, (source, source_kink, target, target_kink)) in zip(axes, PAIRS.items(), strict=True):
    for axis, loss in zip(row, LOSSES, strict=True):
        objective = make_manifold_objective(net, sample_curve(source, X), sample_curve(target, X), loss)
        weights = minimize_with_adam(
            objective, net.initial(torch.Generator().manual_seed(0)), steps=300, learning_rate=1e-2
        )
        image = net(weights, sample_curve(source, X))
        kink = net(weights, sample_curve(source, X.new_full((1, 1), source_kink)))
        kink_error[name, loss] = abs(kink.x.item() - target_kink) / abs(source_kink - target_kink)
        print(f"{name:7}{loss:5} relative error in the kink's position {kink_error[name, loss]:4.0%}")
        axis.plot(X, source(X), X, target(X))
        axis.plot(image.x, image.y, "k.", markersize=3)
        axis.plot(kink.x, kink.y, "c*", markersize=14)
        axis.set(title=f"{name}: {loss}", xlabel="x", ylabel="y")
axes[0, 0].legend(["source", "target", "image", "image of the kink"])
figure.savefig("moving_kink.png")
