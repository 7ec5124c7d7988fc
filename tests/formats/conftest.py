"""Sample files of one ideal gas, written from each format's specification, independently of our writers."""

import numpy as np
import pytest


class Gas:
    """Argon, on axes of unequal length so that a transposed array is detected."""

    molar_mass = 39.95
    gas_constant = 8.31446261815324e-3 / molar_mass
    rho = np.array([1e-3, 3e-3, 1e-2, 0.05])
    temperature = np.array([100.0, 130.0, 170.0, 220.0, 300.0, 400.0])
    pressure = gas_constant * np.outer(rho, temperature)
    energy = 1.5 * gas_constant * np.outer(np.ones(4), temperature) - 0.05
    entropy = gas_constant * (1.5 * np.log(temperature) - np.log(rho)[:, None])
    free_energy = energy - temperature * entropy

    def assert_matches(self, grid, tolerance=1e-7, entropy=True):
        for name in ("rho", "temperature", "pressure", "energy") + ("entropy",) * entropy:
            np.testing.assert_allclose(getattr(grid, name), getattr(self, name), rtol=tolerance, err_msg=name)

    def make_record_301(self, *arrays):
        """Return the words of record 301, with the usual rows at rho = 0 and T = 0."""
        padded = [
            np.pad(a, ((1, 0), (1, 0))).T.ravel()
            for a in arrays or (self.pressure, self.energy, self.free_energy)
        ]
        return np.concatenate([[5, 7, 0], self.rho, [0], self.temperature, *padded])

    def format_table(self, layout):
        return getattr(self, f"format_{layout}")()

    def format_sesame(self, width=15, material=5170, name="argon", mask=True, words=None):
        comment = f"material. {name} (z=18) /source. a test /"
        text = f" 0{material:6}   101{len(comment):6}   r   110117   120117   1".ljust(79) + f"0\n{comment}\n"
        for table, values in (
            (201, [18, self.molar_mass, 1.6e-3, 0, 0]),
            (301, self.make_record_301() if words is None else words),
        ):
            text += f" 1{material:6}{table:6}{len(values):6}   r   110117   120117   1".ljust(79) + "1\n"
            for i in range(0, len(values), 5):
                row = "".join(f"{value:{width}.{width - 7}E}" for value in values[i : i + 5])
                text += (row.ljust(5 * width) + "11111" if mask else row) + "\n"
        return text

    def format_ascii2(self):
        words = self.make_record_301()
        rows = "".join(" ".join(map(str, words[i : i + 4])) + "\n" for i in range(0, len(words), 4))
        comment = "0 5170 101 95 1 1 1\n" + "material. argon /".ljust(80, "-") + "\n1 2 301 4 5 6 7\n"
        constants = "1 5170 201 3 1 1 1\n18 39.95 1.6e-3\n"
        return f"VERSION 2.0\n{comment}{constants}1 5170 301 {len(words)} 1 1 1\n{rows}"

    def format_stewart(self, *arrays):
        words = self.make_record_301(*arrays)
        rows = "\n".join("".join(f"{v:16.8E}" for v in words[i : i + 5]) for i in range(0, len(words), 5))
        return (
            " INDEX MATID = 1 NWDS = 9\n 1 1 1 1 2\n 201 301 5 0\n RECORD TYPE = 201 NWDS = 5\n"
            f" 18 39.95 1.6e-3 0 298\n RECORD TYPE = 301 NWDS = {len(words)}\n{rows}"
        )

    def format_swift(self):
        axes = [" ".join(f"{v:.8e}" for v in axis) for axis in (1e3 * self.rho, self.temperature)]
        states = [
            f"{1e6 * self.energy[i, j]:.8e} {1e9 * self.pressure[i, j]:.8e} "
            f"-1.0e-10 {1e6 * self.entropy[i, j]:.8e}"
            for j in range(6)
            for i in range(4)
        ]
        return "\n".join(["# Material argon", *["#"] * 11, "20220714", "4 6", *axes, *states, ""])

    def format_ionmix(self, element=18, molar_mass=molar_mass):
        zero = np.zeros(24)
        pressure = 1e3 * self.pressure.ravel()
        energy = 1e3 * self.energy.ravel()
        blocks = [self.temperature / 11604.518, self.rho * 6.02214076e23 / molar_mass, zero, zero]
        blocks += [0.75 * pressure, 0.25 * pressure, zero, zero, energy, zero, *[zero] * 4, [0.0, 1.0]]
        rows = [
            "".join(f"{v:12.5E}" for v in block[i : i + 4])
            for block in blocks
            for i in range(0, len(block), 4)
        ]
        header = [
            f"{6:10}{4:10}",
            f" atomic #s of gases: {element:10}",
            " relative fractions:   1.00E+00",
            f"{0:12}",
        ]
        return "\n".join([*header, *rows, ""])

    def format_csv(self, header="T (K),rho (kg/m3),P [MPa],e_kJ_kg,s (J/kg/K)"):
        rows = [
            f"{t},{1e3 * rho},{1e3 * self.pressure[i, j]},"
            f"{1e3 * self.energy[i, j]},{1e6 * self.entropy[i, j]}"
            for i, rho in enumerate(self.rho)
            for j, t in enumerate(self.temperature)
        ]
        return "\n".join([header, *rows[::-1], ""])


@pytest.fixture(scope="session")
def gas():
    return Gas()


@pytest.fixture(scope="session")
def write_sample_file(tmp_path_factory):
    """Return a function that writes text or bytes to a file in a new directory, and returns its path."""

    def write_file(content, name="table.txt"):
        path = tmp_path_factory.mktemp("formats") / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
