"""The correction methods and the limit on their seed. Importing them does not import torch."""

MAX_SEED = 2**32
METHODS = {
    "phase": "per-phase correction: each phase of the base, scaled and plus a network",
    "agc": "additive graph correction: each phase of the base plus a network",
    "sc": "symplectic correction: a Henon network for each phase, fitted to S and P alone",
    "esc": "extended symplectic correction: the same networks, fitted to the energy as well",
    "gc": "graph correction: a network alone, which uses nothing of the base but its range",
}
