"""The ASCII table of Athena++'s general equation of state (src/inputs/ascii_table_reader.cpp), in cgs."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from eosplug.core.state import Array


class AthenaTable(NamedTuple):
    """Three ratios on axes that are uniform in log10. With u the energy per volume, they are

    P / u at u / rho = `specific`, then u / P and rho c^2 / P, both at `ratio` x P / rho = `specific`.
    """

    log_rho: Array
    log_specific: Array
    ratio: float
    log_values: Array  # [3, specific, rho]


def format_lines(table: AthenaTable, comments: Iterable[str]) -> Iterator[str]:
    yield from (f"# {comment}" for comment in comments)
    yield "# Shape; limits of log10(e / (erg/g)); limits of log10(rho / (g/cm^3)); ratios; values."
    yield " ".join(map(str, table.log_values.shape))
    for row in (
        table.log_specific[[0, -1]].tolist(),
        table.log_rho[[0, -1]].tolist(),
        [1.0, table.ratio, table.ratio],
    ):
        yield " ".join(f"{value:.16e}" for value in row)
    for row in table.log_values.reshape(-1, len(table.log_rho)).tolist():
        yield " ".join(f"{value:.6f}" for value in row)
