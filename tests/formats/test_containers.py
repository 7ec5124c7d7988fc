"""Encodings, compression and workbooks."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pytest
from xopen import xopen

from eosplug import EosError
from eosplug.formats import read, text, workbook
from eosplug.formats.columns.sheet import Sheet

SHOT_ROWS = [["up (m/s)", "Us (m/s)", "note"], [400, 4500, 'a, "b"'], [None], [800.125, 5100.125]]


def write_workbook(path, **worksheets):
    book = openpyxl.Workbook()
    for name, rows in worksheets.items():
        worksheet = book.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("headings", "quantity", "expected"),
    [
        ("Us (mm/µs),Z", "shock_speed", 2.0),
        ("rho (kg/m³),Z", "rho", 2e-3),
        ("T (°C),Z", "temperature", 275.15),
        ("V (Å³),Z", "volume", 2 * 0.602214076),
        ("Us (km/s),±", "shock_speed", 2.0),
    ],
)
def test_sheet_decodes_short_file(tmp_path, encoding, headings, quantity, expected):
    (tmp_path / "data.csv").write_text(f"{headings}\r\n2,0.5\r\n", encoding=encoding)
    sheet = Sheet(tmp_path / "data.csv", molar_mass=1.0, formula_units=1)
    assert sheet[quantity] == pytest.approx([expected])
    assert sheet.get_uncertainty(quantity) == ([0.5] if "±" in headings else None)


@pytest.mark.parametrize("encoding", ["cp437", "shift_jis", "gbk"])
def test_sheet_rejects_unit_in_unsupported_code_page(tmp_path, encoding):
    micro = "µ" if encoding == "cp437" else "μ"
    (tmp_path / "data.csv").write_text(f"Us (mm/{micro}s),Z\n2,1\n", encoding=encoding)
    with pytest.raises(EosError, match="no known unit"):
        Sheet(tmp_path / "data.csv")["shock_speed"]


@pytest.mark.parametrize("layout", ["sesame", "swift", "csv"])
@pytest.mark.parametrize(
    ("suffix", "encoding"), [("gz", "utf-8"), ("xz", "utf-16"), ("bz2", "cp1252"), ("zst", "utf-8")]
)
def test_read_decompresses_table(gas, write_sample_file, tmp_path, layout, suffix, encoding):
    content = gas.format_table(layout)
    with xopen(tmp_path / f"table.{suffix}", "wb", threads=0) as file:
        file.write(content.encode(encoding))
    assert np.array_equal(
        read(tmp_path / f"table.{suffix}").pressure, read(write_sample_file(content)).pressure
    )


def test_text_rejects_truncated_archive(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(bytes(range(256)) * 9)[:-40])
    with pytest.raises(EosError, match="Cannot read"):
        text.TextFile(tmp_path / "cut.gz")


def test_text_limits_apply_after_decompression(tmp_path, monkeypatch):
    (tmp_path / "large.gz").write_bytes(gzip.compress(b"1\n" * 2**20))
    with pytest.raises(EosError, match="more than 1 MB"):
        text.TextFile(tmp_path / "large.gz", max_bytes=2**20)
    monkeypatch.setattr(text, "MAX_LINES", 1000)
    with pytest.raises(EosError, match="more than 1000 lines"):
        text.TextFile(tmp_path / "large.gz")


def test_read_rejects_long_csv_table(gas, write_sample_file, monkeypatch):
    monkeypatch.setattr("eosplug.formats.csv_grid.MAX_LINE_COUNT", 20)
    with pytest.raises(EosError, match="more than 20 lines, the limit for a CSV table"):
        read(write_sample_file(gas.format_csv()))


def test_sheet_selects_worksheet_with_numbers(tmp_path, caplog):
    sheet = Sheet(write_workbook(tmp_path / "shots.xlsx", Notes=[["Gas gun", 2026]], Tin=SHOT_ROWS))
    assert sheet["shock_speed"] == pytest.approx([4.5, 5.100125])
    assert list(sheet.lines) == [2, 4]
    assert "Notes" in caplog.text


def test_sheet_requires_selection_among_several_worksheets(tmp_path):
    path = write_workbook(tmp_path / "shots.xlsx", Tin=SHOT_ROWS, Zinc=[SHOT_ROWS[0], [400, 3600]])
    with pytest.raises(EosError, match=r"shots\.xlsx#Tin"):
        Sheet(path)
    with pytest.raises(EosError, match="no worksheet 'Lead'"):
        Sheet(f"{path}#Lead")
    assert Sheet(f"{path}#Zinc")["shock_speed"] == pytest.approx([3.6])


def test_read_selects_worksheet(gas, write_sample_file, tmp_path):
    header, *rows = (line.split(",") for line in gas.format_csv().splitlines())
    path = write_workbook(
        tmp_path / "a.xlsx", Tin=SHOT_ROWS, Gas=[header, *([*map(float, row)] for row in rows)]
    )
    assert read(f"{path}#Gas").pressure == pytest.approx(read(write_sample_file(gas.format_csv())).pressure)


@pytest.mark.parametrize("heading", ["Porosity", "Porosity (%)"])
def test_sheet_applies_percent_format_once(tmp_path, heading):
    book = openpyxl.Workbook()
    book.active.append(["up (km/s)", "Us (km/s)", heading])
    book.active.append([1, 4, 0.12])
    book.active["C2"].number_format = "0%"
    book.save(tmp_path / "shots.xlsx")
    assert Sheet(tmp_path / "shots.xlsx")["porosity"] == pytest.approx([0.12])


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_WORKBOOK_BYTES", "unpacks to"), ("MAX_CELLS", "5 cells")]
)
def test_sheet_rejects_oversized_workbook(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(workbook, limit, 5)
    with pytest.raises(EosError, match=message):
        Sheet(write_workbook(tmp_path / "shots.xlsx", Tin=SHOT_ROWS))


def test_sheet_rejects_other_zip_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "shots.zip", "w") as archive:
        archive.writestr("shots.csv", "up (m/s),Us (m/s)\n1,2\n")
    with pytest.raises(EosError, match="Unpack it"):
        Sheet(tmp_path / "shots.zip")
