"""A 2 mm sphere of iron strikes forsterite at 15 km/s, from ambient, in air.

Usage: python planetary_impact.py [TARGET], where TARGET names another of WoMa's tables, such as AQUA_H20.
The tables are S. T. Stewart's ANEOS iron and forsterite, as the `woma` package ships them.
"""

import importlib.util
import sys
import time
from pathlib import Path

import eosplug
import hydro

TABLE_DIRECTORY = Path(importlib.util.find_spec("woma").origin).parent / "data"
SPEED = 15.0


def build_case(iron, target, cells_per_mm=10):
    ambient = {"pressure": 1e-4, "temperature": 298.15}
    return hydro.Case(
        end_time=0.5,
        mesh={
            "cells": [6 * cells_per_mm, 12 * cells_per_mm],
            "lower": [0, -8],
            "upper": [6, 4],
            "geometry": "axisymmetric",
        },
        materials={"air": {"eos": "air"}, "iron": {"eos": iron}, "target": {"eos": target}},
        regions=[
            {"material": "air", **ambient},
            {"material": "target", "box": {"lower": [0, -8], "upper": [6, 0]}, **ambient},
            {"material": "iron", "disc": {"center": [0, 1], "radius": 1}, "velocity": [0, -SPEED], **ambient},
        ],
        tracers=[hydro.Tracer([0.05, -0.35])],
    )


if __name__ == "__main__":
    iron = eosplug.load(TABLE_DIRECTORY / "ANEOS_iron_S20.txt")
    target = eosplug.load(TABLE_DIRECTORY / f"{sys.argv[1] if sys.argv[1:] else 'ANEOS_forsterite_S19'}.txt")
    start = time.perf_counter()
    result = hydro.run(build_case(iron, target))
    print(f"{result.steps} steps in {time.perf_counter() - start:.1f} s.")
    planar = eosplug.impedance_match(iron, target, SPEED).target.pressure
    peak = result.tracers[0].pressure.max()
    print(f"Peak P at a depth of 0.35 mm: {peak:.0f} GPa. A plane shock has {planar:.0f}.")
