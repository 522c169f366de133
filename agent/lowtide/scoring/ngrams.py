"""Words and pairs of words, hashed, for a site's model that weighs them."""

import re
import zlib
from itertools import pairwise

import numpy as np

from lowtide.audio import Floats

BUCKETS = 2**15
# Where a script has no spaces, each character is a unit.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff"
_UNIT = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


def ngrams(text: str) -> int:
    """A bit for each n-gram, so that `|` joins sentences and a long session needs no more room."""
    units = _UNIT.findall(text.casefold())
    grams = (*units, *map(" ".join, pairwise(units)))
    return sum({1 << zlib.crc32(gram.encode()) % BUCKETS for gram in grams})


def as_vector(bits: int) -> Floats:
    packed = np.frombuffer(bits.to_bytes(BUCKETS // 8, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").astype(np.float32)
