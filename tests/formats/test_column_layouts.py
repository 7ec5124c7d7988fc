"""Each line of a file of columns is read, logged or rejected."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eosplug import EosError
from eosplug.formats import read
from eosplug.formats.columns.sheet import Sheet

HEADER = "up (km/s),Us (km/s)\n"
SHOTS = "Shot,up (km/s),Us (km/s)\n1,0.4,4.5\n2,0.8,5.1\n3,1.2,5.7\n"
SPEEDS = [4.5, 5.1, 5.7]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0.4,4.5\n0.80(1),5.10(3)\n1.2 ± 0.1,5.7+/-0.2\n",
        "Shot,up (km/s),Us (km/s)\nB1,0.4,4.5\n#77,0.8,5.1\nB3,1.2,5.7\n",
        "#,up (km/s),Us (km/s)\n#1,0.4,4.5\n#2,0.8,5.1\n#3,1.2,5.7\n",
        "up (km/s)\t\tUs (km/s)\tcb (km/s)\n0.4\t4.5\t4.8\n0.8\t\t\t5.1\t5.5\n1.2\t5.7\t6.1\n",
        "\tup (km/s)\tUs (km/s)\tnote\n0\t0.4\t4.5\t\n1\t0.8\t5.1\t\n2\t1.2\t5.7\t\n",
        "cb (km/s)\tUs (km/s)\tup (km/s)\n\t4.5\t0.4\n5.5\t5.1\t0.8\n\t5.7\t1.2\n",
        "Us      up\n[km/s]  [km/s]\n4.5  0.4\n5.1  0.8\n5.7  1.2\n",
        "# Shot  Us      up\n#       (km/s)  (km/s)\n  a     4.5  0.4\n b 5.1  0.8\n c 5.7  1.2 # late\n",
        "Part. Vel. (km/s),Shock Vel. (km/s)\n0.4,4.5\n0.8,5.1\n1.2,5.7\n",
        "Part. Vel. (km/s)   Shock Vel. (km/s)\n0.4 4.5\n0.8 5.1\n1.2 5.7\n",
        "up_km_s  note  Us_km_s\n    0.4            4.5\n    0.8  weak      5.1\n    1.2            5.7\n",
        "up (m/s);Us (m/s)\n400;4 500\n800;5'100\n1200;5.700,0\n",
        "up;Us\n0,4 km/s;4,5 km/s\n0,8 km/s;5,1 km/s\n1,2 km/s;5,7 km/s\n",
        "up (km/s),Us (km/s)\n1.000,4.500\n1.100,5.100\n1.200,5.700\n",
        "up (m/s),Us (m/s)\n400,4.5×10^3\n800,5.1e3\n1200,5.7D3\n",
        "| up (km/s) | Us (km/s) |\n|---|---|\n| 0.4 | 4.5 |\n| 0.8 | 5.1 |\n| 1.2 | 5.7 |\n",
        "Flyer,Material,up (km/s),Us (km/s)\nAl,Cu,0.4,4.5\nTa,cu,0.8,5.1\nAl,,1.2,5.7\n",
        'up (km/s),Us (km/s),"free\ntext"\n0.4,4.5,"two\nlines"\n0.8,5.1,\n1.2,5.7,\n',
        '"up\n(km/s)","Us\n(km/s)"\n0.4,4.5\n0.8,5.1\n1.2,5.7\n',
        "D (mm),t (ns),up (km/s),Us (km/s)\n9,1,0.4,4.5\n9,2,0.8,5.1\n9,3,1.2,5.7\n",
    ],
)
def test_sheet_reads_every_row(write_sample_file, text):
    assert Sheet(write_sample_file(text))["shock_speed"] == pytest.approx(SPEEDS)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (SHOTS + "Std dev,0.4,0.6\n", 5),
        (SHOTS + "\nMean (n=3),0.8,5.1\n", 6),
        (SHOTS + "St. Dev.,0.4,0.6\n", 5),
        (SHOTS + "Source: Marsh, 1980\n", 5),
        ("up_km_s Us_km_s id\n0.4 4.5 1\n0.8 5.1 1\n1.2 5.7 2\nNotes:\n2. Sintered\n", 6),
        (SHOTS + "Average velocity,0.8,5.1\n", 5),
        (SHOTS + "# 4,1.6,6.3\n", 5),
        (SHOTS.replace("2,", "9,,\n2,", 1).replace("9,,", "# 9,1,5"), 3),
        (SHOTS.replace("2,", "9,,\n2,", 1), 3),
        (HEADER + "0.4,4.5\n#0.6,9.9\n0.8,5.1\n1.2,5.7\n", 3),
        (HEADER + "0.4,4.5\n0.8,5.1*\n1.2†,5.7\n", 3),
        (HEADER + "0.4,4.5\n" + HEADER + "0.8,5.1\n1.2,5.7\n", 3),
        ("rho0 = 8.93 g/cc\n" + SHOTS, 1),
        ("Shot up_km_s Us_km_s\n1 0.4 4.5\n2 0.8 5.1\n3 1.2 5.7\nStd dev 0.4 0.6\n", 5),
    ],
)
def test_sheet_logs_skipped_or_marked_line(write_sample_file, caplog, text, line):
    assert Sheet(write_sample_file(text))["shock_speed"] == pytest.approx(SPEEDS)
    assert f"line {line} (" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0.4,4.5\n(0.8),(5.1)\n", r"line 3: '\(5.1\)' .* not a number"),
        (HEADER + "0.4,4.5\n~0.8,>5.1\n", "line 3: .* not a number"),
        (HEADER + "0.4,4.5\n0.8a,5.1b\n", "line 3: .* not a number"),
        (HEADER + "0.4,4.5\n0.8;5.1\n", "line 3: there are 1 values"),
        (HEADER + "0.4,4.5 km/s\n0.8,5100 m/s\n", "line 3: .* another unit"),
        (HEADER + "0.4,4500 m/s\n", "line 1: .* contradicts"),
        (SHOTS + "#4,1.6,6.3\n", "line 5: '#4' may be an identifier or start a comment"),
        (SHOTS + "Streuung,0.4,0.6\n", "line 5: .* may be a summary"),
        (SHOTS + ",0.8,5.1\n", "line 5: .* may be a summary"),
        (HEADER + "0.4,4.5\n0.8,5.1\n1.5,6.0\n\n0.9,5.2\n", "line 6: .* may be a summary"),
        ("Tin\n" + HEADER + "0.4,3.2\n\nZinc\n" + HEADER + "0.4,3.6\n", "line 5: a second table"),
        (HEADER + "0.4,3.2\nZinc,\n0.4,3.6\n", "line 3: a second table"),
        (HEADER + "0.4,3.2\n# Zinc\n0.4,3.6\n", "line 3: a second table"),
        (HEADER + "0.4,3.2\n# rho0 = 6.1\n0.4,2.6\n", "line 3: a second table"),
        (HEADER + "0.4,3.2\n\n" + HEADER + "0.4,3.6\n", "line 4: a second table"),
        (SHOTS + "Al 2024,,\n4,0.4,5.9\n", "line 5: a second table"),
        ("x,y\n0.4,3.2\n" + HEADER + "0.4,3.6\n", "line 2: numbers precede"),
        ("Material," + HEADER + "X1,0.4,3.2\nX2,0.4,3.6\n", "line 3: .* from 'X1' to 'X2'"),
        ("Sample," + HEADER + "Sn-1,0.4,3.2\nZn-1,0.4,3.6\n", "line 3: .* its own file"),
        ("up (m/s);Us (m/s)\n400;4.500\n1.200;5.700\n", "line 2: '4.500' .* thousands separator"),
        ("up (m/s)\tUs (m/s)\n1.000\t4.500\n", "line 2: '4.500' .* thousands separator"),
        ("up (km/s);Us (km/s)\n1;4,5\n1;5.1\n", "line 2: .* has a comma"),
        ("up (km/s)\t\tUs (km/s)\tcb (km/s)\n0.4\t4.5\t4.8\n0.8\t5.1\n", "line 3: the tabs"),
        ('up (km/s),Us (km/s),note\n0.4,4.5,"a\n0.8,5.1,b\n', "line 2: a quote"),
        ("up (km/s),Us (km/s),Use\n0.4,4.5,1\n0.8,5.1,0\n", "line 3: .* exclude this row"),
        ("up (km/s),Us (mm/?s)\n0.4,4.5\n", "no known unit of speed"),
        ("up,Us\nkm/s,mm/?s\n0.4,4.5\n", "no known unit of speed"),
    ],
)
def test_sheet_rejects_ambiguous_file(write_sample_file, text, message):
    with pytest.raises(EosError, match=message):
        Sheet(write_sample_file(text), units="sesame")["shock_speed"]


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        *(
            (name, "30")
            for name in ("Use", "eUs", "s_Us", "UsErr", "σ(Us)", "ΔUs", "Us std dev", "+/-", "1σ")
        ),
        ("Us 2σ", "60"),
        ("dUs", "1%"),
        ("% error", "1"),
        ("Us_km_s_err", "0.03"),
    ],
)
def test_sheet_reads_error_column(write_sample_file, heading, cell):
    sheet = Sheet(write_sample_file(f"up (m/s),Us (m/s),{heading}\n400,3000,{cell}\n"))
    assert sheet.get_uncertainty("shock_speed") == pytest.approx([0.03])


def test_sheet_reads_errors_in_cells(write_sample_file):
    sheet = Sheet(
        write_sample_file(HEADER + "1,5.45(3)\n1,5.4(12)\n1,5.4 (0.2)\n1,5.4±0.1\n1,5.45(3)e-1\n1,5.4\n")
    )
    assert sheet.get_uncertainty("shock_speed") == pytest.approx(
        [0.03, 1.2, 0.2, 0.1, 0.003, np.nan], nan_ok=True
    )


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("V (Å³)", 47.24), ("V (A^3/cell)", 47.24), ("V (Å3/atom)", 11.81), ("V_nm3", 0.04724)],
)
def test_sheet_converts_cell_volume(write_sample_file, heading, cell):
    sheet = Sheet(write_sample_file(f"P (GPa),{heading}\n0,{cell}\n"), molar_mass=63.546, formula_units=4)
    assert 1 / sheet["volume"] == pytest.approx([8.935], rel=1e-4)


def test_sheet_requires_formula_units_for_cell_volume(write_sample_file):
    with pytest.raises(EosError, match=r"line 1: .* --formula-units"):
        Sheet(write_sample_file("P (GPa),V (Å³)\n0,47.24\n"), molar_mass=63.546)["volume"]


def test_sheet_rejects_real_unit_among_reduced_ones(write_sample_file):
    with pytest.raises(EosError, match="reduced units"):
        Sheet(write_sample_file("rho*,T (K)\n0.5,120\n"))["temperature"]


def test_sheet_rejects_too_many_rows(write_sample_file):
    for count in (4, 40):
        with pytest.raises(EosError, match="at most 3 rows"):
            Sheet(write_sample_file(HEADER + "0.4,4.5\n" * count), max_rows=3)


def test_read_csv_logs_rows_and_unused_columns(write_sample_file, caplog):
    blocks = (f"# T = {t}\n1,{t},2,3,0\n2,{t},4,5,0\n" for t in (300, 400))
    read(write_sample_file("rho (g/cc),T (K),P (GPa),e (MJ/kg),opacity\n" + "".join(blocks)))
    assert "used 4 rows. Unused columns: 'opacity'." in caplog.text


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    rows=st.lists(st.tuples(st.integers(1, 3000), st.integers(3001, 30000)), min_size=2, max_size=6),
    delimiter=st.sampled_from([",", ";", "\t", "|", "  "]),
    decimal_mark=st.sampled_from(".,"),
    identifier=st.sampled_from(["{}", "A{}", "#{}", "Z-{}b"]),
    form=st.sampled_from(["{}", "{}*", "{}(2)", "({})", "~{}", "{}±1", "{}a", "<{}"]),
    extra_line=st.sampled_from(["", "# remark 7", "Zinc", "Max{0}1{0}9", "% 7{0}1{0}9", "7{0}7"]),
    position=st.integers(0, 6),
)
def test_sheet_never_misreads_a_row(
    write_sample_file, rows, delimiter, decimal_mark, identifier, form, extra_line, position
):
    """The result is each row's value, or an error with a line."""
    lines = []
    for index, row in enumerate(rows):
        cells = [f"{value / 1000:.3f}".replace(".", decimal_mark) for value in row]
        cells = [form.format(cell) if index == position % len(rows) else cell for cell in cells]
        lines.append(delimiter.join([identifier.format(index), *cells]))
    lines.insert(position, extra_line.format(delimiter))
    header = delimiter.join(["Shot", "up (km/s)", "Us (km/s)"])
    try:
        speeds = Sheet(write_sample_file("\n".join([header, *lines, ""])))["shock_speed"]
    except EosError as error:
        assert ", line " in str(error)
        assert (decimal_mark, form, extra_line) != (".", "{}", "")
    else:
        assert speeds[~np.isnan(speeds)] == pytest.approx([speed / 1000 for _, speed in rows])
