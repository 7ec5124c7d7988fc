"""Each feature at a small size, the usual one and ten times that: wall time from start-up, and peak memory.

Usage: python benchmarks/features.py [feature name prefix ...]
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import sample_uniform_states

import eosplug
from exporters import export

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
CASES = BENCHMARK_DIRECTORY.parent / "examples" / "cases"
LOOKUP_COUNTS = (10**3, 10**6, 10**7)
INVERSION_COUNTS = (10**3, 10**5, 10**6)
NODE_COUNTS = 1000, 30_000, 300_000  # a SESAME record holds under a million numbers


def make_python_command(code):
    sampler = "draw = lambda low, high: np.random.default_rng(int(high)).uniform(low, high, n)"
    return lambda n: [sys.executable, "-c", f"import eosplug, numpy as np; n = {n}; {sampler}; {code}"]


def build_cli_command(*arguments):
    return [sys.executable, "-m", "eosplug", *arguments]


def compute_grid_shape(nodes):
    return [round((nodes * ratio) ** 0.5) for ratio in (1.6, 1 / 1.6)]


def write_sesame_file(nodes):
    if not (path := Path(f"{nodes}.ses")).exists():
        export("copper", "sesame", path, points=compute_grid_shape(nodes))
    return path


def write_csv_file(columns):
    table = np.transpose(list(columns.values()))
    np.savetxt("data.csv", table, delimiter=",", header=",".join(columns), comments="")
    return "data.csv"


def write_shot_file(count):
    random = np.random.default_rng(0)
    up = random.uniform(0.2, 3, count)
    return write_csv_file({"up (km/s)": up, "Us (km/s)": (4.1 + 1.45 * up) * random.normal(1, 0.005, count)})


def write_fluid_file(count):
    """Van der Waals' fluid, in reduced units."""
    rho, t = sample_uniform_states((0.01, 0.8), (0.7, 3.0), count)
    return write_csv_file(
        {"rho*": rho, "T*": t, "P*": rho * t / (1 - rho) - 4 * rho**2, "U*": 1.5 * t - 4 * rho}
    )


def build_single_mode_command(subcommand, cells, *options):
    column_count = round((10 * cells) ** 0.5)  # the mesh is ten times as long as it is wide
    return build_cli_command(
        subcommand,
        CASES / "single_mode.toml",
        "--cells",
        column_count,
        "--out",
        f"{subcommand}{cells}",
        *options,
    )


def add_empty_cache(command_line):
    return ["env", f"EOSPLUG_CACHE={tempfile.mkdtemp(dir='.')}", *command_line]


LEAD = "eosplug.load('lead')"
FEATURES = {
    "first load (materials)": (
        ("iron", "lead", "air", "water", "stainless-steel", "ideal-gas(gamma=1.4)"),
        lambda name: add_empty_cache(make_python_command(f"eosplug.load({name!r})(1.0, 1.0)")(1)),
    ),
    "first run (cases)": (
        ("flyer_plate", "gas_gun"),
        lambda name: add_empty_cache(build_cli_command("run", CASES / f"{name}.toml", "--out", name)),
    ),
    "lookup, Python (states)": (LOOKUP_COUNTS, make_python_command(f"{LEAD}(draw(12, 20), draw(1, 9))")),
    "state(P, T), Python (states)": (
        INVERSION_COUNTS,
        make_python_command(f"{LEAD}.state(pressure=draw(1, 200), temperature=draw(300, 9000))"),
    ),
    "hugoniot, Python (speeds)": ((10, 1000, 10_000), make_python_command(f"{LEAD}.hugoniot(draw(0.1, 5))")),
    "solve_pte, Python (cells)": (
        INVERSION_COUNTS,
        make_python_command(
            f"x = draw(0.1, 0.9); materials = [{LEAD}, eosplug.load('copper')]; "
            "eosplug.solve_pte(materials, [x, 1 - x], draw(11, 16), draw(1, 9))"
        ),
    ),
    "Mie fluid, Python (states)": (
        INVERSION_COUNTS,
        make_python_command("eosplug.mie(12).state(rho=draw(0.01, 1), temperature=draw(0.7, 6))"),
    ),
    "export SESAME (nodes)": (
        NODE_COUNTS,
        lambda n: build_cli_command(
            "export", "copper", "--format=sesame", "-o", "out.ses", "--points", *compute_grid_shape(n)
        ),
    ),
    "import SESAME (nodes)": (
        NODE_COUNTS,
        lambda n: build_cli_command("export", write_sesame_file(n), "--format=table", "-o", "out.eos"),
    ),
    "check (nodes)": (NODE_COUNTS, lambda n: build_cli_command("check", write_sesame_file(n))),
    "plot (nodes)": (NODE_COUNTS, lambda n: build_cli_command("plot", write_sesame_file(n), "-o", "out.png")),
    "export native": (
        (1,),
        lambda _: build_cli_command("export", "copper", "--format=native", "-o", "library"),
    ),
    "export ONNX": ((1,), lambda _: build_cli_command("export", "lead", "--format=onnx", "-o", "out.onnx")),
    "fit to a table (samples)": (
        (300, 3000, 30_000),
        lambda n: build_cli_command(
            "fit", "lead-perturbed", "--target=lead", "--samples", n, "-o", "out.model"
        ),
    ),
    "fit to shots (shots)": (
        (8, 100, 1000),
        lambda n: build_cli_command("fit", "copper", "--hugoniot", write_shot_file(n), "-o", "out.model"),
    ),
    "fit a fluid (states)": (
        (50, 1000, 10_000),
        lambda n: build_cli_command("fit", "--data", write_fluid_file(n), "-o", "out.model"),
    ),
    "run (cells)": ((1000, 23_000, 230_000), lambda n: build_single_mode_command("run", n)),
    "compare (cells)": (
        (1000, 23_000, 230_000),
        lambda n: build_single_mode_command(
            "compare", n, "--material=lead", "--truth=lead", "--against=other=lead-perturbed"
        ),
    ),
}


def measure_command(command_line):
    """Seconds, and the gigabytes of the largest process. GNU time excludes this process."""
    start = time.perf_counter()
    result = subprocess.run(
        ["time", "--format=%M", *map(str, command_line)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    if result.returncode:
        raise SystemExit(result.stderr)
    return time.perf_counter() - start, int(result.stderr.split()[-1]) / 1e6


if __name__ == "__main__":
    for material in ("lead", "lead-perturbed", "copper"):
        eosplug.load(material)  # into the cache
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name, (sizes, build_command) in FEATURES.items():
            if name.startswith(tuple(sys.argv[1:] or [""])):
                cells = [
                    "{}: {:.1f} s, {:.2f} GB".format(n, *measure_command(build_command(n))) for n in sizes
                ]
                print(f"{name:32}", *(f"{cell:30}" for cell in cells), flush=True)
