import numpy as np
import pytest


@pytest.fixture
def write_csv_grid(tmp_path):
    """A function that writes arrays [rho, T] as a CSV grid, and returns its path. NaN is an empty cell."""

    def write_grid(rho, temperature, pressure, energy):
        columns = np.broadcast_arrays(np.array(rho)[:, None], temperature, pressure, energy)
        rows = [",".join(map(repr, row)) for row in np.reshape(columns, (4, -1)).T.tolist()]
        path = tmp_path / "grid.csv"
        path.write_text("\n".join(["rho (g/cm^3),T (K),P (GPa),e (MJ/kg)", *rows]).replace("nan", ""))
        return path

    return write_grid
