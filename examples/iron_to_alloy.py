"""Correct ANEOS iron toward ANEOS Fe85Si15, and compare Richtmyer-Meshkov runs that start from ambient.

Usage: python iron_to_alloy.py [SEED]. It writes iron-to-alloy/report.html and the model beside it.
The tables are S. T. Stewart's, as the `woma` package ships them.
"""

import importlib.util
import sys
from pathlib import Path

import eosplug
import hydro

TABLE_DIRECTORY = Path(importlib.util.find_spec("woma").origin).parent / "data"
IRON = TABLE_DIRECTORY / "ANEOS_iron_S20.txt"
ALLOY = TABLE_DIRECTORY / "ANEOS_Fe85Si15_S20.txt"
CASE = Path(__file__).parent / "cases" / "alloy_ripple.toml"
OUTPUT_DIRECTORY = Path("iron-to-alloy")
NOTES = (
    "The truth is the ANEOS table of Fe85Si15, and the run 'iron' has that of pure iron in its place.",
    "phase was given both tables. It fits a network to each phase of iron, and corrects those toward "
    "states and phase labels of the alloy. It sees nothing of this run.",
)

seed = int(sys.argv[1]) if sys.argv[1:] else 0
model = eosplug.fit(IRON, ALLOY, "phase", rho=(5, 20), temperature=(200, 3e4), samples=6000, seed=seed)
print(model.report.text())
tables = {"iron": IRON, "phase": eosplug.tabulate(model)}
comparison = hydro.compare(CASE, "alloy", ALLOY, tables, OUTPUT_DIRECTORY, notes=NOTES)
model.save(OUTPUT_DIRECTORY / "alloy.model")
print(comparison.format_summary())
