"""The bootstrap filter, run on a group among the accounts nearest to it.

The test asks whether an account's fit could be chance. The bootstrap asks whether it fits as the
other members do: ALC leaves out one that is far looser than they are, or fits in only a few bars.
"""

import zlib

import numpy as np

from ringwatch.detectors.returns.members import originals
from ringwatch.detectors.returns.panel import Signed
from ringwatch.detectors.returns.regression import unit_rows
from ringwatch.detectors.returns.scores import Scores
from ringwatch_algorithms.alc import consensus
from ringwatch_algorithms.alc.bootstrap import draw_samples
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats

_RIVALS = 12
_DRAWS = 48  # of each member
_MEMBERS_DRAWN = 4  # ALC would cut a large ring into pieces
_OWN_NOISE = 0.1  # without it, ALC would add nobody to a very tight pair


def nearest_outsiders(scores: Scores, group: Signed, window: int) -> tuple[Signed, Rows]:
    """The accounts that come closest to the group, closest first, and their correlations."""
    similarities = scores.similarities(group.of(scores.values).sum(axis=0), window)
    distances = -np.abs(similarities) if group.has_sides else -similarities
    distances[group.rows] = np.inf
    count = min(_RIVALS, scores.accounts - len(group.rows))
    rows = np.sort(np.argpartition(distances, count)[:count])
    rows = rows[np.argsort(distances[rows], kind="stable")]
    signs = np.where(group.has_sides & (similarities[rows] < 0), -1, 1).astype(np.float32)
    return Signed(rows, signs), similarities[rows] * signs


def stability(scores: Scores, group: Signed, rivals: Signed, window: int) -> Floats:
    """The share of a member's joint draws with other members in which ALC put them together.

    Each draw takes some members, some rivals, and the window's bars with replacement.
    """
    rng = np.random.default_rng(zlib.crc32("\n".join(sorted(scores.names(group.rows))).encode()))
    distinct, firsts = np.unique(originals(group.of(scores.values)), return_inverse=True)
    size = len(distinct)
    if size == 1:
        return np.ones(len(firsts))
    drawn = min(size, _MEMBERS_DRAWN)
    count = _DRAWS * size // drawn
    # The best fits choose first. Whoever starts must take a partner, however poor.
    units = unit_rows(group.only(distinct).of(scores.values), window)
    by_fit = np.argsort(-units @ units.sum(axis=0), kind="stable")
    samples = by_fit[np.sort(draw_samples(rng, size, drawn, count), axis=1)]
    if len(rivals.rows):
        others = draw_samples(rng, len(rivals.rows), min(len(rivals.rows), drawn), count)
        samples = np.hstack([samples, size + others])

    width, series = samples.shape[1], group.only(distinct).plus(rivals).of(scores.values)
    weights = np.sqrt(rng.poisson(size=(count, 1, window)).astype(np.float32))
    units = unit_rows((series[samples, -window:] * weights).reshape(-1, window), window)
    noise = np.tile(np.eye(width, dtype=np.float32), (count, 1))
    rows = np.hstack([units * (1 - _OWN_NOISE) ** 0.5, noise * _OWN_NOISE**0.5])
    labels = consensus.cluster_samples(np.arange(count * width).reshape(count, width), rows)
    labels, members = labels[:, :drawn], samples[:, :drawn].ravel()
    together = (labels[:, :, None] == labels[:, None, :]).sum(axis=2) - 1
    shares = np.bincount(members, together.ravel() / (drawn - 1)) / np.bincount(members)
    return shares[firsts]
