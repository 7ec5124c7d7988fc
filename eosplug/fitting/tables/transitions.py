"""The phases of an unlabelled grid, as the regions that its first-order transitions separate.

Neighbouring nodes are merged in order of the smoothness of their edge, unless a transition has put them on
opposite sides: the mutex watershed of Wolf et al. (2018). A transition that is plain in one place therefore
continues along the least smooth edges where the grid hardly resolves it.
"""

from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from eosplug.core.grid import Grid
from eosplug.core.state import Array, Mask
from eosplug.tabulation.grid_import.cleaning import CleanGrid
from eosplug.tabulation.grid_import.segmentation import find_flat_edges, find_runs

Indices = NDArray[np.int64]
_MIN_MODULUS_RATIO = 6.0  # of the bulk modulus to |P|, above which matter is condensed
_SMOOTH_ANOMALY = 0.02  # edges below it are merged at once
_MIN_SOFTENING = 0.6  # the loss of modulus on an edge that holds a transition
_MIN_ENTROPY_JUMP = 0.12  # of the typical cv, on an edge that holds a transition
_MIN_CV_EXCESS = 1.0  # of that edge, relative to its neighbours
_MIN_EVIDENCE = 3  # isotherms or isochores on which two regions lie across a transition
_WINDOW = 5  # edges, of the median that an edge is compared with


def compute_softening(grid: Grid) -> Array:
    """Return the fraction by which dP/drho on each edge falls short of its neighbours' on the isotherm."""
    modulus = np.diff(grid.pressure, axis=0) / np.diff(grid.rho)[:, None]
    # A monotonic sequence is its own median, so only a dip or a peak departs from it.
    median = ndimage.median_filter(modulus, (_WINDOW, 1), mode="nearest")
    return np.nan_to_num(1 - modulus / np.where(median > 0, median, np.nan))


def _compute_anomalies(clean: CleanGrid, is_dense: Mask, is_excluded: Mask) -> tuple[list[Array], list[Mask]]:
    """Return each edge's departure from its neighbours, and whether it is a transition, for each axis."""
    grid = clean.grid
    softening = compute_softening(grid)
    cv = np.diff(grid.energy) / np.diff(grid.temperature)
    median_cv = ndimage.median_filter(cv, (1, _WINDOW), mode="nearest")
    cv_excess = (cv - median_cv) / np.maximum(median_cv, clean.typical_cv)
    entropy_jump = (cv - median_cv) * np.diff(np.log(grid.temperature)) / clean.typical_cv
    is_known = is_dense & ~is_excluded & ~(clean.is_pressure_filled | clean.is_energy_filled)
    is_transition = [
        (softening > _MIN_SOFTENING) & is_known[1:] & is_known[:-1],
        (cv_excess > _MIN_CV_EXCESS)
        & (entropy_jump > _MIN_ENTROPY_JUMP)
        & is_known[:, 1:]
        & is_known[:, :-1],
    ]
    # A node on a transition makes all its edges anomalous, since the transition may graze one axis.
    by_node = np.zeros(grid.pressure.shape)
    for axis, anomaly in enumerate((np.abs(softening), np.abs(cv_excess))):
        for padding in ((0, 1), (1, 0)):
            by_node = np.maximum(
                by_node, np.pad(anomaly, [padding if k == axis else (0, 0) for k in range(2)])
            )
    by_node = (by_node + ~is_known) * is_dense
    anomalies = [
        np.maximum(np.delete(by_node, 0, axis), np.delete(by_node, -1, axis))
        + np.abs(own) * np.delete(is_dense, 0, axis)
        for axis, own in enumerate((softening, cv_excess))
    ]
    return anomalies, is_transition


def _merge_regions(regions: Indices, edges: Indices, separated: Indices) -> Indices:
    """Merge `regions` along `edges` in order, except two that hold enough of the `separated` pairs."""
    parents = np.arange(regions.max() + 1).tolist()
    evidence: dict[int, Counter[int]] = defaultdict(Counter)
    for a, b in regions[separated].tolist():
        evidence[a][b] += 1
        evidence[b][a] += 1

    def find_root(region: int) -> int:
        while parents[region] != region:
            parents[region] = parents[parents[region]]
            region = parents[region]
        return region

    for edge in regions[edges].tolist():
        kept, merged = sorted(map(find_root, edge), key=lambda region: -len(evidence[region]))
        if kept != merged and evidence[kept][merged] < _MIN_EVIDENCE:
            parents[merged] = kept
            del evidence[kept][merged]
            for other, count in evidence.pop(merged).items():
                if other not in (kept, merged):
                    evidence[kept][other] += count
                    evidence[other][kept] += evidence[other].pop(merged)
    return np.array([find_root(region) for region in range(len(parents))])[regions]


def find_regions(clean: CleanGrid) -> tuple[Indices, Mask]:
    """Return a region number for each node [rho, T], and the nodes on plateaus between condensed phases."""
    grid = clean.grid
    is_dome = clean.dome.compute_interior_mask(grid.rho.size)
    is_condensed = np.arange(grid.rho.size)[:, None] >= clean.dome.condensed_start
    pressure = np.where(clean.is_pressure_filled | ~is_condensed, np.nan, grid.pressure)
    modulus = np.diff(pressure, axis=0) / np.diff(np.log(grid.rho))[:, None]
    is_stiff = (modulus > _MIN_MODULUS_RATIO * np.abs(pressure[1:])).any(axis=1)
    is_dense = np.broadcast_to(np.logical_or.accumulate(np.append(is_stiff, False))[:, None], is_dome.shape)
    is_flat = find_flat_edges(grid.rho, pressure) & is_dense[:-1]
    is_mixture = np.pad(is_flat, ((0, 1), (0, 0))) | np.pad(is_flat, ((1, 0), (0, 0)))
    is_excluded = is_dome | is_mixture

    nodes = np.arange(is_dome.size).reshape(is_dome.shape)
    separated = [
        (nodes[start - 1, column], nodes[stop, column])
        for column in np.flatnonzero(is_mixture.any(axis=0))
        for start, stop in find_runs(is_mixture[:, column])
        if start > 0 and stop < grid.rho.size
    ]
    anomalies, is_transition = _compute_anomalies(clean, is_dense, is_excluded)
    edges_by_axis = []
    for axis, is_selected in enumerate(is_transition):
        padded = np.pad(nodes, [(1, 1) if k == axis else (0, 0) for k in range(2)], "edge")
        before, first, second, after = (
            padded.take(np.arange(nodes.shape[axis] - 1) + k, axis) for k in range(4)
        )
        separated += zip(before[is_selected], after[is_selected], strict=True)
        edges_by_axis.append(np.column_stack([first.ravel(), second.ravel()]))
    edges = np.vstack(edges_by_axis)
    anomaly = np.concatenate([values.ravel() for values in anomalies])
    is_kept = ~is_excluded.ravel()[edges].any(axis=1)
    smooth = edges[is_kept & (anomaly < _SMOOTH_ANOMALY)]
    graph = sparse.coo_array((np.ones(len(smooth)), tuple(smooth.T)), shape=(nodes.size, nodes.size))
    regions = sparse.csgraph.connected_components(graph, directed=False)[1]
    order = np.flatnonzero(is_kept & (anomaly >= _SMOOTH_ANOMALY))
    order = order[np.argsort(anomaly[order], kind="stable")]
    merged = _merge_regions(regions, edges[order], np.array(separated, np.int64).reshape(-1, 2))
    return merged.reshape(nodes.shape), is_mixture
