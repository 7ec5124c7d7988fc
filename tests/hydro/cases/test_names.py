"""Any material, tracer or run name reaches every output format."""

import csv
import functools
import json
import tempfile
from html.parser import HTMLParser
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader

import eosplug
import hydro
from eosplug.labels import escape_unprintable
from hydro.output.names import escape_hdf5_name, escape_uniquely
from hydro.output.summary_text import format_run_summary

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing from font")

GAS = "ideal-gas(gamma=1.4, cv=7.18e-4)"
FRAGMENTS = [*"%/.\0\\$_{^<>&\"',=\n\r aAé鉛\udc80", "%b", "%%", "..", "\\x00", "<img>"]
NAMES = st.lists(st.sampled_from(FRAGMENTS) | st.characters(), min_size=1, max_size=5).map("".join)
load_table = functools.cache(eosplug.load)


def make_unique_lists(names):
    return st.lists(names, min_size=2, max_size=2, unique=True)


def make_case(material_names, tracer_names, title, animation=False):
    first, second = material_names
    return hydro.Case(
        end_time=0.1,
        title=title,
        mesh=hydro.Mesh([8], [0], [2]),
        materials={name: hydro.Material(load_table(GAS)) for name in material_names},
        regions=[
            hydro.Region(first, rho=1e-3, energy=0.25),
            hydro.Region(second, rho=4e-3, energy=0.3, box=hydro.Box([0], [0.5])),
        ],
        tracers=[hydro.Tracer([x], name) for x, name in zip((1.5, 0.2), tracer_names, strict=True)],
        growth=hydro.Growth(material_names),
        output=hydro.Output(frames=1, animation=animation, figures=False),
    )


@given(st.lists(NAMES, unique=True))
@example(["a/b", "a_b", "a_b_", ".", "_.", "\0", "\\x00"])
def test_hdf5_names_are_distinct_links(names):
    with h5py.File.in_memory() as file:
        for escaped_name in escape_uniquely(names, escape_hdf5_name).values():
            file[escaped_name] = 0
        assert len(file) == len(names)


@given(make_unique_lists(NAMES), make_unique_lists(NAMES), NAMES)
@example(["Pb-4%Sb", "pb-4%sb"], ["=a", "'=a"], "\0")
@example(["a\0", "a\\x00"], ["a\0", "a\\x00"], "\udc80")
@example(["Al/Cu", ".."], ["a/b", "."], "/")
@example(["a.b", "%b"], ["a\rb", '"'], "{x}")
@example(["x" * 70_000, "é"], ["x", "X"], "x" * 70_000)
def test_run_writes_and_restarts_any_names(material_names, tracer_names, title):
    case = make_case(material_names, tracer_names, title)
    with tempfile.TemporaryDirectory(suffix="100%") as scratch:
        directory = Path(scratch)
        hydro.run(case, directory, progress=True)
        result = hydro.run(case, directory, restart=True)
        format_run_summary(result.summary).encode()
        reader = vtkHDFReader()
        reader.SetFileName(str(directory / "series.vtkhdf"))
        reader.UpdateInformation()
        reader.UpdateTimeStep(case.end_time)
        cell_data = reader.GetOutput().GetCellData()
        with h5py.File(directory / "final.h5") as file:
            for name, escaped_name in escape_uniquely(material_names, escape_hdf5_name).items():
                assert escaped_name == name or not name.isprintable() or "/" in name or not name.strip(".")
                expected = result.volume_fraction[name]
                assert np.array_equal(file["volume_fraction"][escaped_name], expected)
                array = cell_data.GetArray(f"volume_fraction_{escaped_name}")
                assert vtk_to_numpy(array) == pytest.approx(expected, abs=1e-7)
        with (directory / "tracers.csv").open(encoding="utf-8", newline="") as stream:
            rows = list(csv.DictReader(stream))
        assert len({row["tracer"] for row in rows}) == len({row["material"] for row in rows}) == 2
        assert {row["phase"] for row in rows} == {"single"}
        summary = json.loads((directory / "summary.json").read_text())
        assert len(summary["tracer_phases"]) == 2


class PageParser(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags = []
        self.texts = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@settings(max_examples=2)  # each draws nine figures
@given(make_unique_lists(NAMES), make_unique_lists(NAMES), NAMES)
@example(["$\\frac$", "\udc80<img>"], ["_$^$\0", "../\\$$" + "x" * 300], "$_{$\udc80")
def test_compare_reports_any_names(material_names, names, title):
    case = make_case(material_names, names, title, animation=True)
    against = {names[0]: GAS, names[1]: {"a/x": GAS, "A/x": GAS}}
    with tempfile.TemporaryDirectory() as scratch:
        comparison = hydro.compare(case, material_names[0], GAS, against, scratch)
        comparison.format_summary().encode()
        assert list(comparison.ensembles[names[1]].members) == ["a/x", "A/x"]
        assert len({str(path).lower() for path in Path(scratch).glob("runs/*/final.h5")}) == 4
        page = PageParser(comparison.report.read_text(encoding="utf-8"))
    assert page.tags.count("img") == 9
    assert escape_unprintable(names[0]) in page.texts
