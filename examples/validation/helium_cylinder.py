"""The speeds of shocks and interfaces in Haas and Sturtevant's experiment, in m/s."""

import numpy as np
from common import CASES, create_panels, run_from_command_line

import hydro

MEASURED = {
    "incident": 410, "refracted": 900, "transmitted": 393,
    "upstream face": 170, "jet": 230, "downstream face": 145,
}  # fmt: skip
IMPACT_TIME = 12e-6  # when the shock reaches the cylinder
# speed: (tracer, the span of time after impact over which it is averaged)
FACES = {
    "upstream face": ("upstream face", 10e-6, 52e-6),
    "jet": ("upstream face", 140e-6, 240e-6),
    "downstream face": ("downstream face", 140e-6, 240e-6),
}


def find_arrival_time(track):
    """Return the time at which the pressure at a gauge has risen by 10%."""
    pressure_ratio = track.pressure / track.pressure[0]
    index = np.argmax(pressure_ratio > 1.1)
    return np.interp(1.1, pressure_ratio[index - 1 : index + 1], track.time[index - 1 : index + 1])


def main(output_directory):
    result = hydro.run(CASES / "helium_cylinder.toml")
    tracks = {track.name: track for track in result.tracers}
    speeds = {}
    for shock in ("incident", "refracted", "transmitted"):
        first = tracks[f"{shock} from"]
        second = tracks[f"{shock} to"]
        speeds[shock] = (second.position[0, 0] - first.position[0, 0]) / (
            find_arrival_time(second) - find_arrival_time(first)
        )
    for name, (tracer, *span) in FACES.items():
        x = np.interp(IMPACT_TIME + np.array(span), tracks[tracer].time, tracks[tracer].position[:, 0])
        speeds[name] = np.ptp(x) / np.ptp(span)

    figure, (field, bars) = create_panels(1, 2, height=3.2)
    mirrored = np.hstack([result.rho[:, ::-1], result.rho])
    figure.colorbar(field.imshow(mirrored.T, "turbo", extent=(-100, 100, -44.5, 44.5)), label="kg/m³")
    field.set(title="Density, 248 µs after impact", xlabel="x (mm)", ylabel="y (mm)", xlim=(-40, 100))
    bars.errorbar([1] * len(MEASURED), list(MEASURED), xerr=0.1, fmt="|", color="black", label="measured")
    bars.plot([speeds[name] / MEASURED[name] for name in MEASURED], list(MEASURED), "o", color="#d55e00")
    bars.set(title="Speeds, with the experiment's error", xlabel="computed / measured", xticks=[0.9, 1, 1.1])
    figure.savefig(output_directory / "helium_cylinder.png")
    return speeds


if __name__ == "__main__":
    run_from_command_line(main)
