"""Table formats of other codes. Each module reads, and may write, one format."""

from pathlib import Path

from eosplug.core.atomic_write import PathLike
from eosplug.core.errors import EosError
from eosplug.core.grid import Grid
from eosplug.formats import csv_grid, hm80, ionmix, multi, sesame, sesame_binary, stewart, swift
from eosplug.formats.text import TextFile, parse_source_path

__all__ = ["list_input_files", "parse_source_path", "read"]
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def list_input_files(path: Path) -> list[Path]:
    """Return the files whose contents can affect `read(path)`.

    Args:
        path: The table file, without a "#material" suffix.

    Returns:
        `path`, followed by its companion file if it is one of Stewart's STD and EXT pair.
    """
    return [path, *filter(None, [stewart.find_companion_file(path)])]


def read(path: PathLike, material: int | str | None = None) -> Grid:
    """Read a table in any supported format, which is detected from the file's content.

    Args:
        path: The file, which may be compressed. "path#material" is equivalent to passing `material`.
        material: The id or name of a material in a SESAME or sp5 library, the id of a table in a MULTI
            file, the ion mass in g/mol for IONMIX, the units of a CSV grid whose headings have none, or
            the name of a worksheet.

    Returns:
        The file's values on a density x temperature grid, in SESAME units and without any repair.

    Raises:
        EosError: If the file is unreadable, truncated or malformed, or `material` does not select
            exactly one table.
    """
    path, material = parse_source_path(path, material)
    if _is_hdf5(path):
        from eosplug.formats import sp5  # h5py is slow to import

        return sp5.read_grid(path, material)
    if sesame_binary.matches_format(path):
        return sesame_binary.read_grid(path, material)
    text = TextFile(path, worksheet=None if material is None else str(material))
    if text.worksheet == str(material):
        material = None
    if ionmix.matches_format(text):  # before SWIFT, whose first line may also be two sizes
        return ionmix.read_grid(text, material)
    for matches_format, read_table in (
        (stewart.matches_format, stewart.read_grid),
        (hm80.matches_format, hm80.read_grid),  # before SWIFT, which also starts with a date
        (swift.matches_format, swift.read_grid),
    ):
        if matches_format(text):
            if material is not None:
                raise EosError(f"{path} holds one material and takes no choice. Leave out {material!r}.")
            return read_table(text)
    if sesame.matches_format(text):
        return sesame.read_grid(text, material)
    if multi.matches_format(text):
        return multi.read_grid(text, material)
    if csv_grid.matches_format(text):
        return csv_grid.read_grid(text, None if material is None else str(material))
    raise text.make_error(
        next(text.iterate_content(), 0),
        "this starts no table that eosplug reads: SESAME (ASCII or binary), Stewart's STD and EXT, SWIFT, "
        "HM80, MULTI, FEOS, sp5, IONMIX4, or CSV with "
        "headings such as 'rho (g/cm^3), T (K), P (GPa), e (MJ/kg)'.",
    )


def _is_hdf5(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    except OSError:
        return False  # `TextFile` reports the error
