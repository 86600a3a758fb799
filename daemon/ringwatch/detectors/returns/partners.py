"""Each account's most correlated partners, of either sign, without the full matrix product.

Every score is first cut down to two bits: whether it is large, and its sign. Two accounts are
compared on those, 32 bars to an instruction, and only a pair that looks close is multiplied out.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ringwatch.detectors.returns.regression import dot
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.compiled import VECTORISE, bit_count, kernel
from ringwatch_algorithms.pool import Pool

Word = np.uint32
Bits = NDArray[Word]
Partners = NDArray[np.int32]  # a row for each account, strongest first and padded with -1

_PARTNERS = 12
_BY_CHANCE = 5  # how many of them an account is expected to have when there is nothing to find
# Normal values cut at this size keep the most of their correlation, which is this share.
_LARGE, _KEPT = 0.61, 0.81
_TILE, _STRIPE = 2048, 1024


def find_partners(units: Rows, degrees_of_freedom: float, pool: Pool) -> Partners:
    accounts, window = units.shape
    deviations = -ndtri(min(_BY_CHANCE / accounts, 0.5) / 2)
    floor = math.tanh(deviations / math.sqrt(degrees_of_freedom))
    large, positive = _bits(units > _LARGE / window**0.5), _bits(units < -_LARGE / window**0.5)
    large |= positive
    share = np.bitwise_count(large).sum() / units.size
    least = max(round(_KEPT * deviations * share * window / math.sqrt(degrees_of_freedom)), 1)
    stripes = range(0, accounts, _STRIPE)
    found = pool.map(_later_partners, stripes, units, large, positive, least, floor)
    partners, strengths = (np.concatenate(part) for part in zip(*found, strict=True))
    _add_earlier_partners(partners, strengths)
    return partners


def _bits(flags: NDArray[np.bool_]) -> Bits:
    """A row for each 32 bars, and a column for each account."""
    padded = np.zeros((len(flags), -(-flags.shape[1] // 32) * 32), bool)
    padded[:, : flags.shape[1]] = flags
    return np.ascontiguousarray(np.packbits(padded).view(np.uint32).reshape(len(flags), -1).T)


def _later_partners(
    top: int, units: Rows, large: Bits, signs: Bits, least: int, floor: float
) -> tuple[Partners, Rows]:
    shape = min(_STRIPE, len(units) - top), _PARTNERS
    partners, strengths = np.full(shape, -1, np.int32), np.full(shape, floor, np.float32)
    _search_stripe(top, units, large, signs, least, partners, strengths)
    return partners, strengths


@kernel(fastmath=VECTORISE)
def _search_stripe(
    top: int, units: Rows, large: Bits, signs: Bits, least: int, partners: Partners, strengths: Rows
) -> None:
    earlier, flags = np.zeros(_TILE, np.int32), np.zeros(_TILE, np.uint8)
    words, hits = flags.view(np.uint64), np.empty(_TILE // 8, np.int64)
    last, limit = len(large) - 1, np.int32(least)
    for left in range(top, len(units), _TILE):
        right = min(left + _TILE, len(units))
        for row in range(top, min(top + len(partners), right - 1)):
            start = max(left, row + 1)
            width, first = (
                np.uint64(right - start),
                np.uint64(start),
            )  # no test for a negative index
            for word in range(last):
                own_large, own_signs = large[word, row], signs[word, row]
                for column in range(width):
                    at = first + column
                    agreement = _agreement(own_large, own_signs, large[word, at], signs[word, at])
                    earlier[column] = agreement + earlier[column] if word else agreement
            own_large, own_signs, most = large[last, row], signs[last, row], np.int32(0)
            for column in range(width):
                at = first + column
                agreement = _agreement(own_large, own_signs, large[last, at], signs[last, at])
                agreement = np.int32(abs(np.int32(agreement + earlier[column])))
                flags[column], most = agreement >= limit, max(most, agreement)
            if most < limit:
                continue
            for column in range(right - start, -(-(right - start) // 64) * 64):
                flags[column] = 0
            count = 0
            for word in range(-(-(right - start) // 64)):  # most runs of 64 hold nothing
                any_set = np.uint64(0)
                for part in range(8):
                    any_set |= words[8 * word + part]
                if any_set:
                    for part in range(8 * word, 8 * word + 8):
                        hits[count] = part
                        count += words[part] != 0
            for hit in range(count):
                bits = words[hits[hit]]
                while bits:
                    rest = bits & (bits - np.uint64(1))
                    lowest = np.int64(bit_count((bits ^ rest) - np.uint64(1)))
                    other, bits = start + 8 * hits[hit] + lowest // 8, rest
                    strength = abs(dot(units[row], units[other]))
                    if strength > strengths[row - top, -1]:
                        _keep(partners[row - top], strengths[row - top], other, strength)


@kernel(forceinline=True)
def _agreement(large: Word, signs: Word, other_large: Word, other_signs: Word) -> np.int32:
    """Of the bars in which both are large, those of one sign less those of opposite signs."""
    both = np.uint32(large & other_large)
    against = np.uint32(both & (signs ^ other_signs))
    return np.int32(np.int32(bit_count(both)) - np.int32(2 * bit_count(against)))


@kernel(forceinline=True)
def _keep(partners: Partners, strengths: Rows, other: int, strength: float | np.float32) -> None:
    place = len(partners) - 1
    while place and strengths[place - 1] < strength:
        strengths[place], partners[place] = strengths[place - 1], partners[place - 1]
        place -= 1
    strengths[place], partners[place] = strength, other


@kernel()
def _add_earlier_partners(partners: Partners, strengths: Rows) -> None:
    for row in range(len(partners) - 1, -1, -1):
        for place in range(partners.shape[1]):
            other, strength = partners[row, place], strengths[row, place]
            if other > row and strength > strengths[other, -1]:
                _keep(partners[other], strengths[other], row, strength)
