"""A plant's operating modes, and the stretches of its normal data that belong to none."""

import numpy as np

from jfault.frontends.series import runs, trailing_sum

# Rows are put into this many clusters, which are then joined unless they lie apart.
CLUSTERS = 12
# Two clusters lie apart when two tags differ by this many standard deviations.
APART = 8.0
# A mode has this share of the rows, or comes back this often, or fills a table. A stay lasts some rows.
SHARE, VISITS, STAY = 0.15, 3, 20
# A plant with more than this many operating points that it does not come back to, or twice as many in all, can be set
# to any. It has one mode, within which the tags follow one another.
FEW = 4
# A stretch is outlying when a third of `WINDOW` readings of a tag are this many standard deviations out. A slow
# tag, whose spread a record understates, must be twice as far out.
FAR, WINDOW = 5.0, 12
BLOCK = 8192


def nearest(values: np.ndarray, centres: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The number of each row's nearest centre. One tag, however far out, counts for ten units at most."""
    found = np.zeros(len(values), np.int8)
    for start in range(0, len(values) * (len(centres) > 1), BLOCK):
        rows = values[start : start + BLOCK]
        costs = [np.nansum(np.minimum(((rows - centre) / scale) ** 2, 100), axis=1) for centre in centres]
        found[start : start + BLOCK] = np.argmin(costs, axis=0)
    return found


def _spread(x: np.ndarray) -> np.ndarray:
    return 1.4826 * np.median(np.abs(x - np.median(x, axis=0)), axis=0)


def _groups(sample: np.ndarray, noise: np.ndarray) -> list[np.ndarray]:
    """The sample in parts with clear space between them. A drift leaves none, so its clusters join up in a chain."""
    from scipy.cluster.hierarchy import fcluster, ward
    from scipy.sparse.csgraph import connected_components

    low, high = np.quantile(sample, [0.02, 0.98], axis=0)
    labels = fcluster(ward(np.clip(sample, low, high) / np.where(high > low, high - low, 1)), CLUSTERS, "maxclust")
    clusters = [sample[labels == label] for label in np.unique(labels) if (labels == label).sum() >= 10] or [sample]
    centres = np.array([np.median(cluster, axis=0) for cluster in clusters])
    spreads = np.maximum([_spread(cluster) for cluster in clusters], noise)
    apart = np.abs(centres[:, None] - centres) > APART * np.minimum(spreads[:, None], spreads)
    count, group = connected_components(apart.sum(2) < 2)
    return [np.concatenate([c for c, g in zip(clusters, group, strict=True) if g == n]) for n in range(count)]


def find(values: np.ndarray, rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The mode of each of those rows, from 0 for the commonest. ``table`` numbers the table that each comes from."""
    if len(rows) < 5 * STAY:
        return np.zeros(len(rows), np.int8)
    picks = np.linspace(1, len(rows) - 1, min(len(rows) - 1, 1500)).astype(int)
    sample, before = values[rows[picks]], values[rows[picks - 1]]
    known, steps = np.isfinite(sample), np.nan_to_num(np.abs(sample - before))
    middle = np.array([np.median(c[k]) if k.any() else 0 for c, k in zip(sample.T, known.T, strict=True)])
    sample = np.where(known, sample, middle)
    noise = np.minimum(steps, np.quantile(steps, 0.98, axis=0)).mean(0) + 1e-6 * np.abs(sample).mean(0) + 1e-30
    groups = _groups(sample, noise)
    centres = np.array([np.median(group, axis=0) for group in groups])
    scale = np.maximum(np.median([_spread(group) for group in groups], axis=0), noise)

    found = nearest(values, centres, scale)[rows]
    starts, stops = runs(found)
    shares, is_mode = np.bincount(found, minlength=len(groups)) / len(found), np.zeros(len(groups), bool)
    for number in range(len(groups)):
        own, stays = found == number, (stops - starts)[found[starts] == number]
        fills = (np.bincount(table, own) > 0.9 * np.bincount(table)).any()
        stays = stays[stays >= STAY]
        large = shares[number] >= SHARE and len(groups) <= FEW
        is_mode[number] = (large or len(stays) >= VISITS or fills) and stays.sum() >= max(own.sum() / 2, 50)
    if is_mode.sum() > 2 * FEW or shares[~is_mode].sum() > 2 * SHARE:
        return np.zeros(len(rows), np.int8)
    return nearest(values, centres[is_mode][np.argsort(-shares[is_mode], kind="stable")], scale)[rows]


def outlying(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which of one mode's rows lie in an upset. What a tag does again and again, such as a daily flush, is none."""
    found = np.zeros(len(rows), bool)
    for column in (whole[rows] for whole in values.T if len(rows) >= 5 * STAY):
        sample = column[:: len(column) // 5000 + 1]
        levels = np.unique(sample := sample[np.isfinite(sample)])
        if len(levels) < 2:
            continue
        low, middle, high = np.quantile(sample, [SHARE, 0.5, 1 - SHARE])
        spread = max((high - low) / 2.07, np.median(np.diff(levels))) if high > low else np.inf
        spread *= 2 if np.nansum(np.abs(np.diff(column))) < 0.25 * spread * len(column) else 1
        if (far := np.abs(column - middle) > FAR * spread).sum() < WINDOW / 3:
            continue
        dense = trailing_sum(far.astype(int), WINDOW) >= WINDOW / 3
        # An upset builds up before it is plain, and dies down afterwards.
        upset = np.convolve(dense, np.ones(4 * WINDOW + 1), "same") > 0
        if upset[runs(upset)[0]].sum() <= VISITS or upset.mean() < 0.02:
            found |= upset
    return found & (found.mean() < 0.4)
