"""The data and axes of `eosplug plot`."""

from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import rc_context

import eosplug
from eosplug.audit import build_figure, save_figure
from eosplug.cli import main

SOLID = "mie-gruneisen(rho0=2.7, c0=5.35, s=1.34, gamma0=2)"
GAS = "ideal-gas(gamma=1.4, cv=0.000718)"


def build_panels(source, **options):
    return {axes.get_label(): axes for axes in build_figure(source, **options).axes}


def get_visible_curve(axes, label):
    """Return the x and y of the line `label` within the x axis."""
    (line,) = (line for line in axes.lines if label in (line.get_label(), line.get_gid()))
    x, y = line.get_xydata().T
    low, high = axes.get_xlim()
    is_visible = (x >= low) & (x <= high)
    assert is_visible.sum() > 20
    return x[is_visible], y[is_visible]


def get_points(axes, label):
    """Return the points [n, 2] of `label`, and the half-widths [n, 2] of their error bars."""
    (container,) = (container for container in axes.containers if container.get_label() == label)
    points, _, bars = container.lines
    widths = sum(np.ptp(np.array(bar.get_segments()), axis=1) for bar in bars)
    return points.get_xydata().astype(float), widths / 2


def test_gas_curves_match_closed_forms():
    panels = build_panels(GAS, panels=["isotherms", "compression"])
    isotherms = panels["isotherms"]
    assert (isotherms.get_xscale(), isotherms.get_yscale()) == ("log", "log")
    assert (isotherms.get_xlabel(), isotherms.get_ylabel()) == ("Density (g/cm³)", "Pressure (GPa)")
    assert len(isotherms.lines) == 6
    for line in isotherms.lines:
        temperature = float(line.get_label().removesuffix(" K").replace(",", ""))
        rho, pressure = line.get_data()
        assert pressure == pytest.approx(0.4 * 0.000718 * rho * temperature, rel=1e-4)
    rho0 = 1e-4 / (0.4 * 0.000718 * 298.15)
    rho, pressure = get_visible_curve(panels["compression"], "Hugoniot")
    assert rho / rho0 == pytest.approx((6 * pressure + 1e-4) / (pressure + 6e-4), rel=1e-6)
    rho, pressure = get_visible_curve(panels["compression"], "isentrope")
    assert pressure == pytest.approx(1e-4 * (rho / rho0) ** 1.4, rel=1e-4)


def test_default_figure_of_copper_matches_published_values():
    panels = build_panels("copper")
    assert [*panels] == ["isotherms", "phases", "phase-diagram", "shock-speed", "compression", "first-law"]
    scales = {scale for axes in panels.values() for scale in (axes.get_xscale(), axes.get_yscale())}
    assert scales == {"linear", "log"}
    shock_speed = np.interp(2.0, *get_visible_curve(panels["shock-speed"], "shock"))
    assert shock_speed == pytest.approx(3.911 + 1.508 * 2, rel=0.02)  # Marsh 1980
    pressure, temperature = get_visible_curve(panels["phase-diagram"], "fcc")
    assert temperature[pressure.argmin()] == pytest.approx(1357.8, abs=25)  # a node is 23 K
    assert {"fcc", "liquid"} <= {text.get_text() for text in panels["phases"].texts}


def test_water_boils_along_its_vapour_pressure():
    axes = build_panels("water", panels=["phase-diagram"])["phase-diagram"]
    pressure, temperature = get_visible_curve(axes, "boiling")
    # IAPWS-95, table 8. At 300 K the metastable liquid also has states below this pressure.
    assert np.interp([450.0, 625.0], temperature, pressure) == pytest.approx([0.9322e-3, 16.908e-3], rel=5e-3)
    assert np.interp(300.0, temperature, pressure) == pytest.approx(3.537e-6, rel=5e-3)
    assert (pressure[-1], temperature[-1]) == pytest.approx((22.064e-3, 647.096), rel=5e-3)


def test_bounds_set_every_axis_and_extend_the_hugoniot():
    panels = build_panels(SOLID, panels=["compression,shock-speed"], pressure=(2.0, 300.0), rho=(2.5, 5.5))
    compression = panels["compression"]
    assert (compression.get_xlim(), compression.get_xscale()) == ((2.5, 5.5), "linear")
    assert (compression.get_ylim(), compression.get_yscale()) == ((2.0, 300.0), "log")
    up, shock_speed = get_visible_curve(panels["shock-speed"], "shock")
    assert shock_speed == pytest.approx(5.35 + 1.34 * up, rel=1e-4)
    assert 2.7 * up[-1] * shock_speed[-1] == pytest.approx(300.0, rel=0.03)


def test_start_sets_the_state_ahead_of_the_shock():
    axes = build_panels(GAS, panels=["shock-speed"], start=(0.01, 1000.0), up=(0, 2))["shock-speed"]
    up, shock_speed = get_visible_curve(axes, "shock")
    assert shock_speed == pytest.approx(0.6 * up + np.sqrt(0.36 * up**2 + 0.56 * 0.718), rel=1e-4)


def test_shots_appear_in_both_planes_with_errors(tmp_path):
    speeds = tmp_path / "speeds.csv"
    speeds.write_text("rho0 (g/cc),up (m/s),dup (m/s),Us (km/s),dUs\n2.7,2000,30,8,0.16\n2.0,1000,10,4,0.1\n")
    states = tmp_path / "states.csv"
    states.write_text("P (kbar),dP (kbar),V/V0\n432,8.64,0.75\n")
    panels = build_panels(SOLID, panels=["shock-speed", "compression"], hugoniot=[speeds, states])
    expected = {
        ("shock-speed", "speeds"): ([2.0, 8.0], [0.03, 0.16]),
        ("shock-speed", "speeds, porous"): ([1.0, 4.0], [0.01, 0.1]),
        ("shock-speed", "states"): ([2.0, 8.0], [0.02, 0.08]),
        # Errors of 1.5% and 2% give 2.5% in P, and up / (Us - up) times that in rho.
        ("compression", "speeds"): ([3.6, 43.2], [0.03, 1.08]),
        ("compression", "states"): ([3.6, 43.2], [0.0, 0.864]),
    }
    for (panel, label), (point, error) in expected.items():
        points, errors = get_points(panels[panel], label)
        assert (points[0], errors[0]) == (pytest.approx(point, rel=1e-4), pytest.approx(error, rel=1e-4))
    assert panels["shock-speed"].get_xlim() == pytest.approx((0.0, 2.1), rel=1e-4)


def test_states_and_melting_points_lie_over_their_curves(caplog):
    isotherm = {"pressure": [10.0, 30.0], "rho": [9.4, 10.3], "rho_error": 0.1}
    melting = {"pressure": [50.0], "melting_temperature": [2800.0], "melting_temperature_error": [150.0]}
    options = {"isotherm": isotherm, "isotherm_temperature": 600.0, "data": melting}
    panels = build_panels("copper", panels=["isotherms", "phase-diagram"], **options)
    assert panels["isotherms"].lines[0].get_label() == "600 K"
    points, errors = get_points(panels["isotherms"], "measured")
    assert np.ravel([points, errors]) == pytest.approx([9.4, 10.0, 10.3, 30.0, 0.1, 0.0, 0.1, 0.0])
    assert np.ravel(get_points(panels["phase-diagram"], "measured, melting")) == pytest.approx(
        [50, 2800, 0, 150]
    )
    assert "No panel" not in caplog.text
    build_figure("copper", panels=["compression"], **options)
    assert caplog.text.count("No panel of compression shows measured") == 2


def test_user_text_is_not_mathtext(tmp_path):
    shots = tmp_path / "_run $a_1$.csv"
    shots.write_text("up (km/s),Us (km/s)\n1,6.7\n")
    title = r"$5 to $\frac_6"
    arguments = ["--panel", "shock-speed", "--hugoniot", str(shots), "--title", title]
    with rc_context({"svg.fonttype": "none"}):
        assert main(["plot", SOLID, "-o", str(tmp_path / "figure.svg"), *arguments]) == 0
    texts = {text.strip() for text in ElementTree.parse(tmp_path / "figure.svg").getroot().itertext()}
    assert {title, "_run $a_1$"} <= texts


def test_suffix_selects_pdf(tmp_path):
    save_figure(GAS, tmp_path / "gas.PDF", panels=["shock-speed"])
    assert (tmp_path / "gas.PDF").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"panels": ["isotherm"]}, "Did you mean 'isotherms'"),
        ({"panels": ["phases"]}, "no phase labels"),
        ({"panels": ["import-error"]}, "another code's table"),
        ({"rho": (3, 2)}, "minimum of rho must be below"),
        ({"up": (-1, 2)}, "minimum of up must not be negative"),
        ({"pressure": (0, np.inf)}, "pressure must be two finite numbers"),
        ({"rho": (100, 200)}, "outside the material's range"),
        ({"start": (100, 300)}, "start = "),
        ({"hugoniot": {"particle_speed": [3], "shock_speed": [2]}}, "Us > up"),
        ({"hugoniot": {"particle_speed": [3]}}, "no row has Us and up"),
        ({"data": {"pressure": [3], "rho": [3]}}, "no positive temperature"),
    ],
)
def test_build_figure_rejects_invalid_options(options, message):
    with pytest.raises(eosplug.EosError, match=message):
        build_figure(SOLID, **options)
