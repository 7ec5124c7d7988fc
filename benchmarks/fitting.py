"""Correct the perturbed lead over the paper's range: each method and seed, and the paper's baseline.

No fit adjusts the parameters of the base.

Usage: python benchmarks/fitting.py [seeds] [method ...]
"""

import sys
import time

import numpy as np

import eosplug

RANGE = {"rho": (10.0, 62.5), "temperature": (131.0, 36426.0)}
PILOT_STEPS = 100, 300  # two short fits give the baseline step count that matches our CPU time


def time_fit(method, **options):
    """Wall and CPU seconds, and the held-out median and rms error, each averaged over P, e and s."""
    wall = time.perf_counter()
    cpu = time.process_time()
    report = eosplug.fit("lead-perturbed", "lead", method, refit=False, **RANGE, **options).report
    errors = report.errors["after"]
    median = np.median(errors, axis=1).mean()
    rms = np.sqrt((errors**2).mean(axis=1)).mean()
    return time.perf_counter() - wall, time.process_time() - cpu, median, rms


def print_row(label, wall, cpu, median, rms, note=""):
    print(f"{label:26}{wall:8.0f}{cpu:8.0f}{median:10.1e}{rms:10.1e}  {note}", flush=True)


def compare_with_baseline(method, result):
    short, long = (time_fit(method, loss="l2", steps=steps)[1] for steps in PILOT_STEPS)
    steps = int(PILOT_STEPS[0] + np.ptp(PILOT_STEPS) * (result[1] - short) / max(long - short, 0.1))
    baseline = time_fit(method, loss="l2", steps=max(steps, PILOT_STEPS[1]))
    note = f"{baseline[2] / result[2]:.0f}x our median, {baseline[3] / result[3]:.0f}x our rms"
    print_row(f"{method}, paper's baseline", *baseline, note)


if __name__ == "__main__":
    seed_count = int(sys.argv[1]) if sys.argv[1:] else 1
    methods = sys.argv[2:] or ("phase", "agc", "sc", "esc")
    print(f"{'':26}{'wall s':>8}{'CPU s':>8}{'median':>10}{'rms':>10}")
    for method in methods:
        for seed in range(seed_count):
            print_row(f"{method}, seed {seed}", *(result := time_fit(method, seed=seed)))
        if method != "phase":
            compare_with_baseline(method, result)
