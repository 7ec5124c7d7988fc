"""Single-mode growth: Collins and Jacobs's air/SF6 experiment, and a ripple between copper and lead."""

import numpy as np
from common import CASES, COMPUTED, EXACT, create_panels, run_from_command_line

import eosplug
import hydro

MACH = 1.21
WAVELENGTH = 59.3  # mm
AMPLITUDE = 1.83  # mm
MEASURED_RATE = 6.28 / 60.6  # the growth rate per unit jump in the interface's speed
LIGHT = "ideal-gas(gamma=1.276, cv=8.4e-4)"  # air with acetone vapour, which gives the measured Atwood number
HEAVY = "ideal-gas(gamma=1.093, cv=6.12e-4)"  # SF6
AMBIENT = {"pressure": 1e-4, "temperature": 296.0}
LINEAR_STAGE = 200, 500  # µs: after the start-up, and while k a < 0.5


def run_collins_jacobs(axes):
    light = eosplug.load(LIGHT)
    unshocked = light.state(**AMBIENT)
    shock = light.hugoniot(2 / 2.276 * unshocked.sound_speed * (MACH - 1 / MACH), start=unshocked)
    shocked = {"rho": shock.rho, "energy": shock.energy}
    planar = hydro.exact_riemann(
        hydro.Side(light, shock.particle_speed, **shocked), hydro.Side(HEAVY, **AMBIENT)
    )

    ripple = hydro.Surface(0.0, modes=[hydro.Ripple(AMPLITUDE, WAVELENGTH)])
    case = hydro.Case(
        end_time=600.0,
        mesh=hydro.Mesh([360, 48], [-110, 0], [110, WAVELENGTH / 2], {"y": "wall"}),
        materials={"light": hydro.Material(light), "heavy": hydro.Material(HEAVY)},
        regions=[
            hydro.Region("light", **AMBIENT),
            hydro.Region(
                "light",
                **shocked,
                velocity=[shock.particle_speed, 0],
                surface=hydro.Surface(-5, side="below"),
            ),
            hydro.Region("heavy", **AMBIENT, surface=ripple),
        ],
        growth=hydro.Growth(between=["light", "heavy"]),
        output=hydro.Output(frames=60),
    )
    growth = hydro.run(case).growth
    linear = (growth.time >= LINEAR_STAGE[0]) & (growth.time <= LINEAR_STAGE[1])
    rate = np.polyfit(growth.time[linear], growth.amplitude[linear], 1)[0]

    time = growth.time[linear]
    line = growth.amplitude[linear].mean() + MEASURED_RATE * planar.velocity * (time - time.mean())
    axes.plot(growth.time, growth.amplitude, **COMPUTED)
    axes.plot(time, line, **EXACT | {"label": "measured slope"})
    axes.set(title="Air on SF₆", xlabel="time (µs)", ylabel="amplitude (mm)")
    axes.legend()
    atwood = (planar.rho_right - planar.rho_left) / (planar.rho_right + planar.rho_left)
    return {
        "Atwood number": atwood,
        "velocity jump": planar.velocity,
        "rate over measured": rate / planar.velocity / MEASURED_RATE,
    }


def run_copper_on_lead(history_axes, density_axes):
    result = hydro.run(CASES / "single_mode.toml")
    growth = result.growth
    mesh = result.case.mesh
    history_axes.plot(growth.time, growth.amplitude, label="amplitude")
    history_axes.plot(growth.time, growth.mixing_width, label="mixing width")
    history_axes.set(title="Copper on lead", xlabel="time (µs)", ylabel="mm")
    history_axes.legend()
    two_waves = np.tile(np.hstack([result.rho, result.rho[:, ::-1]]), 2)
    extent = mesh.lower[0], mesh.upper[0], 0, 4 * mesh.upper[1]
    image = density_axes.imshow(two_waves.T, "turbo", extent=extent)
    density_axes.figure.colorbar(image, label="g/cm³", shrink=0.7)
    middle = growth.position[-1]
    density_axes.set(
        title="Density at the end", xlabel="x (mm)", ylabel="y (mm)", xlim=(middle - 5, middle + 5)
    )
    return result.summary["growth"] | {"minimum amplitude": growth.amplitude.min()}


def main(output_directory):
    figure, grid = create_panels(1, 3, height=3)
    results = {"Collins and Jacobs": run_collins_jacobs(grid[0]), "metals": run_copper_on_lead(*grid[1:])}
    figure.savefig(output_directory / "richtmyer_meshkov.png")
    return results


if __name__ == "__main__":
    run_from_command_line(main)
