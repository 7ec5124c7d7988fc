"""The runs of a comparison, and their differences from the truth run."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eosplug.core.state import Array
from hydro.case.definition import Case
from hydro.diagnostics.growth import GrowthHistory
from hydro.diagnostics.tracer_history import TracerHistory
from hydro.output.frames import Frames
from hydro.output.result import Result


@dataclass(frozen=True)
class Run:
    """What a comparison keeps of a `Result`. The fields stay on disk, and `case` is the truth's."""

    name: str
    case: Case
    frames: Frames
    times: Array
    tracers: tuple[TracerHistory, ...]
    growth: GrowthHistory | None
    summary: dict[str, Any]
    density_rms: Array  # from the truth run, at each of `times`

    @classmethod
    def from_result(cls, name: str, result: Result, truth: Result) -> "Run":
        """Snapshots are in single precision, so the last difference comes from the final fields."""
        case = truth.case
        frames = result.frames
        truth_frames = truth.frames
        assert frames is not None and truth_frames is not None
        snapshot_rms = [
            compute_volume_rms(case, frames.read_field(i) - truth_frames.read_field(i))
            for i in range(len(truth.frame_times) - 1)
        ]
        differences = np.array([*snapshot_rms, compute_volume_rms(case, result.rho - truth.rho)])
        records = result.frame_times, result.tracers, result.growth, result.summary
        return cls(name, case, replace(frames, case=case), *records, differences)


def compute_volume_rms(case: Case, difference: Array) -> float:
    """Return the volume-weighted root mean square of `difference`."""
    return float(
        np.sqrt(
            np.average(difference**2, weights=np.broadcast_to(case.mesh.compute_volumes(), difference.shape))
        )
    )
