"""The training options and the sampling that all corrections share."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eosplug.core.material import Material
from eosplug.core.state import Array
from eosplug.fitting.samples import ErrorScales, StateBox, draw_sample_points
from eosplug.models.jets import Jet

SYMPLECTIC_METHODS = ("sc", "esc")
_AMBIENT_SAMPLE_WEIGHT = 50.0


class TrainingSettings(NamedTuple):
    """The training options of `fit`."""

    samples: int
    steps: int
    seed: int
    device: torch.device
    loss: str | None = None

    def make_generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(self.seed)


def sample_target(
    target: Material, region: StateBox, path_points: Array, count: int, seed: int
) -> tuple[Jet, Tensor]:
    """Return the jet of `target` at `count` points, and their weights. The ambient state's is highest."""
    x = draw_sample_points(region, path_points, count, np.random.default_rng(seed))
    sample_weights = np.ones(count)
    if len(path_points) and region.contains_points(path_points[0]):
        x[-1] = path_points[0]
        sample_weights[-1] = _AMBIENT_SAMPLE_WEIGHT
    return region.evaluate_jet(target, torch.as_tensor(x)), torch.as_tensor(sample_weights)


def estimate_reference_offsets(source: Jet, target: Jet) -> tuple[float, float]:
    """Return the offsets of e and s from `source` to `target`. That of e uses the coldest tenth."""
    coldest_indices = (
        ErrorScales.from_target(target).energy.topk(1 + len(target.z) // 10, largest=False).indices
    )
    energy = target.energy - source.energy
    entropy = target.entropy - source.entropy
    return float(energy[coldest_indices].median()), float(entropy.median())
