"""Reading case files, and the error messages for invalid ones."""

import contextlib
import math
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eosplug
import hydro
from eosplug import EosError
from hydro.case import definition, shapes, validation
from hydro.case.initial_conditions import initialize_regions

FLYER = (Path(__file__).parents[3] / "examples" / "cases" / "flyer_plate.toml").read_text()
EVERY_KEY = Path(__file__).with_name("every_key.toml").read_text()
# The numbers of EVERY_KEY that may be negative, by their key or that of their list.
SIGNED_KEYS = {"gravity", "lower", "upper", "position", "normal", "center", "velocity", "speed", "power"}
SIGNED_KEYS |= {"amplitude", "wavelength", "phase", "pressure", "energy", "entropy"}


def read_case_text(directory, text):
    path = directory / "case.toml"
    path.write_text(text, encoding="utf-8", newline="")
    return hydro.read_case(path)


def test_read_case_matches_python_constructors(tmp_path):
    ambient = {"pressure": 1e-4, "temperature": 298.15}
    assert read_case_text(tmp_path, FLYER) == hydro.Case(
        title="Tantalum on lead at 2 km/s",
        end_time=1,
        mesh=hydro.Mesh([800], [-10], [10]),
        materials={"flyer": hydro.Material("tantalum"), "target": hydro.Material("lead")},
        regions=[
            hydro.Region("target", **ambient),
            hydro.Region("flyer", **ambient, velocity=[2], box=hydro.Box([-10], [0])),
        ],
        tracers=[hydro.Tracer([1], "gauge")],
    )


def test_read_case_accepts_bom_and_crlf(tmp_path):
    assert read_case_text(tmp_path, "\ufeff" + FLYER.replace("\n", "\r\n")) == read_case_text(tmp_path, FLYER)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("end_time", "endtime", "Unknown key 'endtime'. Did you mean 'end_time'?"),
        ("end_time = 1.0", "", "`end_time` is missing"),
        ("end_time = 1.0", "end_time = nan", "`end_time` must be a finite number"),
        ("end_time = 1.0", "end_time = 1,0", "line 2"),
        ("velocity", "velocty", "[[regions]] #2: Unknown key 'velocty'. Did you mean 'velocity'?"),
        ("temperature", "density", "Unknown key 'density'. Did you mean 'rho'?"),
        ("cells = [800]", 'cells = [800]\nboundary = "reflecting"', "Did you mean 'wall'?"),
        ("[2.0]", "[2.0, 0.0]", "[[regions]] #2: `velocity` needs one entry per axis: 1, not 2"),
        ('material = "flyer"', 'material = "flier"', "#2: Unknown material 'flier'. Did you mean 'flyer'?"),
        ("cells = [800]", "cells = [80.5]", "[mesh]: `cells` must be an integer"),
        ("cells = [800]", 'cells = [800]\nboundary = "walls"', "Did you mean 'wall'?"),
        ("cells = [800]", 'cells = [800]\nboundary = ["wall", "periodic"]', "periodic on both sides"),
        ("cells = [800]", 'cells = [800]\ngeometry = "spherical"', "`lower` cannot be negative"),
        ("upper = [0.0]", "upper = [-20.0]", "#2: box: `upper` [-20.0] must be above `lower`"),
        ("pressure = 1e-4", "", "[[regions]] #1: Give `pressure` and `temperature`, or `rho`"),
        ('eos = "lead"', 'eos = "lead"\nstrength = "led"', "[materials.target]: Unknown strength 'led'"),
        ('eos = "lead"', 'eos = "lead"\nstrength = {shear_modulus = 8}', "`yield_stress` is missing"),
        ('eos = "lead"', 'eos = "lead"\nspall = -1', "`spall` must be at least 0"),
        ("position = [1.0]", "position = [11.0]", "[[tracers]] #1: `position` [11.0] is outside the mesh"),
        ("end_time = 1.0", "end_time = 1,0", "'end_time = 1,0'. Use a decimal point."),
        ("end_time = 1.0", "end_time = .5", "Write numbers as 0.5"),
        ("end_time = 1.0", "end_time = 1.0 us", "with no unit"),
        ("end_time = 1.0", 'end_time = "1 us"', "no quotes and no unit"),
        ("end_time = 1.0", "end_time =\u00a01.0", "no-break space"),
        ("[-10.0]", "[−10.0]", "ASCII minus sign"),
        ('"lead"', "“lead”", "straight quotes"),
        ('"lead"', "lead", "Put text in quotes"),
        ('"lead"', r'"C:\data\lead.eos"', "Write a path with /"),
        ("[[regions]]", "[regions]", "double brackets"),
        ("position = [1.0]", "position = [1.0]\ngravity = [1.0]", "`gravity` is in `tracers`. Move it"),
        ("cells = [800]", "cells = [1e10]", "`cells` must be at most 1000000000"),
        pytest.param("[800]", "[" * 5000 + "]" * 5000, "Cannot read", id="nesting"),
    ],
)
def test_read_case_rejects_invalid_value(tmp_path, old, new, message):
    with pytest.raises(EosError) as caught:
        read_case_text(tmp_path, FLYER.replace(old, new))
    assert message in str(caught.value)
    assert "case.toml" in str(caught.value)


def iterate_entries(table, name=""):
    """Every (container, key, name) of a TOML document. An entry of a list has the list's name."""
    for key, value in table.items() if isinstance(table, dict) else enumerate(table):
        entry_name = key if isinstance(key, str) else name
        yield table, key, entry_name
        if isinstance(value, dict | list):
            yield from iterate_entries(value, entry_name)


def iterate_substitutions(text, value):
    """Yield (document, name, original value), with `value` in place of each entry of `text` in turn."""
    document = tomllib.loads(text)
    for container, key, name in list(iterate_entries(document)):
        original = container[key]
        container[key] = value
        yield document, name, original
        container[key] = original


@given(
    st.recursive(
        st.floats() | st.integers() | st.booleans() | st.text(max_size=3) | st.dates(),
        lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(["x", "eos"]), values),
        max_leaves=4,
    )
)
def test_parse_dataclass_raises_only_eos_error(value):
    text = FLYER.replace(
        "[mesh]", 'units = "sesame"\ngrowth.between = ["flyer", "target"]\n[mesh]\nboundary = "wall"'
    )
    for document, _, _ in iterate_substitutions(text, value):
        try:
            assert validation.parse_dataclass("case", hydro.Case, document).end_time > 0
        except EosError as error:
            assert str(error).startswith("case: ")


@pytest.mark.parametrize(
    "value", [math.nan, -math.inf, math.inf, pytest.param(10**400, id="huge"), -1, True, "1", [[1]], {"q": 1}]
)
def test_case_rejects_invalid_value_of_every_key(value):
    accepted = set()
    for document, name, original in iterate_substitutions(EVERY_KEY, value):
        with contextlib.suppress(EosError):
            validation.parse_dataclass("case", hydro.Case, document)
            if not (isinstance(value, bool | str) and type(value) is type(original)):
                accepted.add(name)
    # These take text, for which a number may stand.
    expected = set() if isinstance(value, bool | list | dict) else {"title", "name", "material"}
    if value == "1":
        expected = {"material", "eos"}  # the id in a library, and a name in place of a table
    elif value == math.inf:
        expected |= {"wavelength"}
    elif value == -1:
        expected |= SIGNED_KEYS | {"radial_velocity", "gamma"}  # the model validates `gamma` as it loads
    assert accepted == expected


@settings(max_examples=150)
@given(
    start=st.integers(0, len(EVERY_KEY)),
    length=st.integers(0, 30),
    insert=st.text('\n "#,=.-[]{}~/(0e', max_size=4),
)
def test_read_case_raises_only_eos_error_for_corrupt_file(tmp_path_factory, start, length, insert):
    text = EVERY_KEY[:start] + insert + EVERY_KEY[start + length :]
    try:
        assert read_case_text(tmp_path_factory.mktemp("case"), text).end_time > 0
    except EosError as error:
        assert text != EVERY_KEY
        assert "case.toml" in str(error)


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        ("materials", definition.MAX_MATERIALS),
        ("regions", definition.MAX_REGIONS),
        ("tracers", definition.MAX_TRACERS),
    ],
)
def test_case_rejects_count_before_parsing_entries(make_gas_case, key, limit):
    entries = dict.fromkeys(range(limit + 1))
    with pytest.raises(EosError, match=f"{limit + 1} entries, and the limit is {limit}"):
        make_gas_case(**{key: entries if key == "materials" else list(entries)})


def test_shape_rejects_too_many_modes():
    with pytest.raises(EosError, match=f"the limit is {shapes.MAX_MODES}"):
        hydro.Surface(0, modes=[{"amplitude": 1, "wavelength": 1}] * (shapes.MAX_MODES + 1))


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"rho": lambda x: np.ones(3)}, r"`rho` returned the shape \(3,\) for 16 points"),
        ({"rho": lambda x: "dense"}, "`rho` must return numbers"),
        ({"velocity": lambda x: x}, "`velocity` needs one entry per axis: 1, not 16"),
        ({"velocity": lambda x: [x * np.nan]}, "`velocity` returned a value that is not finite"),
    ],
)
def test_initialize_regions_rejects_invalid_profile(make_gas_case, profile, message):
    case = make_gas_case()
    with pytest.raises(EosError, match=rf"#1: .*{message}"):
        initialize_regions(replace(case, regions=[replace(case.regions[0], **profile)]))


def test_case_rejects_spec_in_its_own_units(make_gas_case):
    case = make_gas_case("stiffened-gas(gamma=4.4, p_inf=6e8)", units="si")
    with pytest.raises(EosError, match=r'For si units, write eos = \{ model = "stiffened-gas"'):
        _ = case.closures


@pytest.mark.parametrize(
    "boundary",
    [
        ["wall", "outflow", "periodic", "periodic"],
        [["Wall", "outflow"], "periodic"],
        {"x_lower": "wall", "y": "periodic"},
    ],
)
def test_mesh_normalizes_boundary_forms(boundary):
    mesh = hydro.Mesh([4, 4], [0, 0], [1, 1], boundary)
    assert mesh.boundary == (("wall", "outflow"), ("periodic", "periodic"))


@pytest.mark.parametrize(
    "source", ["tables/pb.eos", "tables (old)/library.ses#3200", "library#3200", "~pb.eos"]
)
def test_read_case_resolves_paths_against_case_file(tmp_path, source):
    case = read_case_text(tmp_path, FLYER.replace('"lead"', f'"{source}"'))
    assert case.materials["target"].eos == str(tmp_path / source)
    assert case.materials["flyer"].eos == "tantalum"


def test_case_converts_inline_models_and_builtin_strength_to_its_units():
    water = hydro.Material({"model": "stiffened-gas", "gamma": 4.4, "p_inf": 6e8}, strength="lead")
    region = hydro.Region("water", rho=1000, pressure=1e5)
    case = hydro.Case(1, hydro.Mesh([4], [0], [1]), {"water": water}, [region], units="SI")
    assert case.materials["water"].strength.shear_modulus == pytest.approx(8.6e9)
    sound_speed = case.closures["water"].state(**region.state).sound_speed
    assert sound_speed == pytest.approx((4.4 * (6e8 + 1e5) / 1000) ** 0.5, rel=1e-3)


@pytest.mark.parametrize(
    ("axes", "pair"),
    [
        (1, ("rho", "energy")),
        (2, ("rho", "temperature")),
        (3, ("rho", "pressure")),
        (1, ("rho", "entropy")),
        (2, ("pressure", "temperature")),
    ],
)
def test_region_accepts_every_state_pair(tmp_path, axes, pair):
    expected = eosplug.load("lead").state(rho=12.0, temperature=500.0)
    state = ", ".join(f"{key} = {float(getattr(expected, key))!r}" for key in pair)
    text = f"""
        end_time = 0.1
        mesh = {{ cells = {[4] * axes}, lower = {[0] * axes}, upper = {[1] * axes} }}
        materials.block.eos = "lead"
        regions = [{{ material = "block", {state} }}]
    """
    result = hydro.run(read_case_text(tmp_path, text))
    assert result.rho.shape == (4,) * axes
    assert result.rho == pytest.approx(12.0)
    assert result.temperature == pytest.approx(500.0)
