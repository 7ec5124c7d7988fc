"""Time the lookups of raw tables, in CPU nanoseconds per state on one thread."""

import logging
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
from common import sample_shock_states
from imports import find_tables

import eosplug

TABLE_NAMES = ("aneos_iron-STD", "SESAME_iron_2140", "ANEOS_iron_S20")
REPEAT_COUNT = 3


def measure_nanoseconds(function, rho, thermal):
    durations = []
    for _ in range(REPEAT_COUNT):
        start = time.process_time_ns()
        function(rho, thermal)
        durations.append(time.process_time_ns() - start)
    return min(durations) / rho.size


def main():
    logging.disable(logging.WARNING)
    numba.set_num_threads(1)
    with tempfile.TemporaryDirectory() as directory:
        tables = find_tables(Path(directory))
    for name in filter(tables.get, TABLE_NAMES):
        raw = eosplug.load(tables[name](), raw=True)
        for order, rho, energy in sample_shock_states(raw):
            by_energy = measure_nanoseconds(raw, rho, energy)
            rho, energy = (np.ascontiguousarray(values[::20]) for values in (rho, energy))
            temperature = raw(rho, energy).temperature
            by_temperature = measure_nanoseconds(raw.evaluate_at_temperature, rho, temperature)
            print(f"{name:18} {order:7} (rho, e) {by_energy:5.0f}   (rho, T) {by_temperature:6.0f}")


if __name__ == "__main__":
    main()
