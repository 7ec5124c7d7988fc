import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eosplug import EosError
from eosplug.formats.columns.sheet import Sheet


@pytest.mark.parametrize(
    "text",
    [
        "Us (km/s),up (km/s)\n4.5,0.5\n5.25,1\n",
        "Cu, run 2\n\nshot;U_S [m/s];U_P [m/s];n\na;4500;500;\n;;;\nb;5250;1000;x\nBy us\n",
        "Us_km_s;Up_km_s\r\n4,5;0,5\r\n5,25;1\r\n",
        "# Us (mm/µs)   up (mm/µs)\n  4.5  0.5\n# a remark\n  5.25  1.0D0\nMeasured in 1980 at Los Alamos\n",
        "Shock velocity\tParticle velocity\nkm/s\tcm/us\n4.5\t0.05\n5.25\t0.1",
        '"Shock velocity Us, m s-1","up (km/s)"\n"4,500.0",0.5\n"5,250.0",1\nMean,0.75\n',
    ],
)
def test_sheet_reads_common_layouts(write_sample_file, text):
    sheet = Sheet(write_sample_file(text))
    assert sheet["shock_speed"] == pytest.approx([4.5, 5.25])
    assert sheet["particle_speed"] == pytest.approx([0.5, 1])


@pytest.mark.parametrize(
    ("heading", "quantity", "expected"),
    [
        ("ρ₀ [kg m⁻³]", "initial_density", 2e-3),
        ("P (Mbar)", "pressure", 200),
        ("pressure/kbar", "pressure", 0.2),
        ("T (°C)", "temperature", 275.15),
        ("T_eV", "temperature", 23209.036),
        ("Cv (J/(mol K))", "cv", 2e-3 / 40),
        ("density (mol/l)", "rho", 0.08),
        ("kappa_T (1/MPa)", "isothermal_compressibility", 2000),
        ("mu_JT (K/bar)", "joule_thomson", 2e4),
        ("V/V0", "relative_volume", 2),
    ],
)
def test_sheet_converts_heading_unit(write_sample_file, heading, quantity, expected):
    assert Sheet(write_sample_file(f"{heading},Z\n2,1\n"), molar_mass=40)[quantity] == pytest.approx(
        [expected]
    )


def test_sheet_applies_units_and_columns_options(write_sample_file):
    path = write_sample_file("fast,up,P (GPa)\n4500,0.5,\n5250,1,n/a\n")
    sheet = Sheet(path, units=["si", "up=km/s"], columns="Us=fast")
    assert (sheet["shock_speed"][0], sheet["particle_speed"][0]) == (4.5, 0.5)
    assert np.isnan(sheet["pressure"]).all()
    assert "temperature" not in sheet
    assert list(sheet.lines) == [2, 3]


@pytest.mark.parametrize(
    ("heading", "cell"), [("dUs", 40), ("Us_err_km_s", 0.04), ("±", 40), ("Us error (%)", 1)]
)
def test_sheet_converts_uncertainty(write_sample_file, heading, cell):
    sheet = Sheet(write_sample_file(f"Us (m/s),{heading},up (m/s)\n4000,{cell},500\n"))
    assert sheet.get_uncertainty("shock_speed") == pytest.approx([0.04])
    assert sheet.get_uncertainty("particle_speed") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Us,up\n4,1\n", "line 1: column 'Us' has no unit"),
        ("Us (knots),up\n4,1\n", "no known unit of speed"),
        ("P (GPa),up (km/s)\n4,1\n", "no column of shock speed"),
        ("Us (m/s);up (m/s)\n4,500;1,000\n", "line 2: '4,500' .* decimal comma or a thousands"),
        ("Us (km/s),up (km/s)\n4,1\nfast,2\n", "line 3: 'fast' in column"),
        ("Us (km/s),up (km/s)\n4,5,1,0\n", "line 2: there are 4 values under 2"),
        ("Us (km/s),D (km/s)\n4,5\n", "could each be shock_speed"),
        ("Us (km/s),up (km/s)\n4,1\nup (km/s),Us (km/s)\n1,4\n", "line 3: a second table"),
        ("Us (km/s),up (km/s)\n", "no rows"),
    ],
)
def test_sheet_rejects_invalid_column(write_sample_file, text, message):
    with pytest.raises(EosError, match=message):
        Sheet(write_sample_file(text))["shock_speed"]


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=5), st.sampled_from(",;\t| "))
def test_sheet_round_trips_floats(write_sample_file, values, separator):
    text = "".join(f"{value!r}{separator}1\n" for value in values)
    assert list(Sheet(write_sample_file(f"P_GPa{separator}T_K\n{text}"))["pressure"]) == values


def test_sheet_reads_published_data(shared_data):
    shots = Sheet(shared_data / "metals/CopperMarsh.csv")
    momentum = shots["initial_density"] * shots["shock_speed"] * shots["particle_speed"]
    assert np.median(np.abs(shots["pressure"][1:] / momentum[1:] - 1)) < 1e-4  # one published row is 1% off
    states = Sheet(shared_data / "mie/mieparticle-diff.csv", columns={"rho": "rho*_sim"})
    assert states.reduced
    assert (len(states), states["rho"][0]) == (15584, 0.005)
