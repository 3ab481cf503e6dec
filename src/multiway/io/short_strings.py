"""Coding a long Arrow column of few, short strings, several times quicker than hashing bytes."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa

from multiway.io.source import Coded
from multiway.solvers.jit import compiled

_MOST_VALUES = 127
_SLOT_BITS = 12
_WORD = 8


def coded_strings(array: Any) -> Coded | None:
    """Code an array of strings, whatever stands under its nulls; None if it does not suit."""
    _, offset_buffer, text = array.buffers()
    if text is None or text.size < _WORD or sys.byteorder != "little":
        return None
    kind = np.dtype(np.int64 if pa.types.is_large_string(array.type) else np.int32)
    offsets = np.frombuffer(offset_buffer, kind, len(array) + 1, array.offset * kind.itemsize)
    # The eight bytes that start at each byte, so that one load reads most of a label.
    words = np.ndarray(text.size - _WORD + 1, np.uint64, text, strides=(1,))
    codes, firsts = np.empty(len(array), np.int8), np.empty(_MOST_VALUES, np.int64)
    found = _code(words, offsets, codes, firsts)
    if found < 0:
        return None
    spans = ((offsets[row], offsets[row + 1]) for row in firsts[:found])
    return Coded(codes, [text[a:b].to_pybytes().decode(errors="replace") for a, b in spans])


@compiled
def _word(words: Any, start: Any, length: Any) -> Any:
    """Up to eight bytes from `start`, padded with zeros."""
    at = min(start, len(words) - 1)
    half = np.uint64(4 * max(min(length, _WORD), 0))  # a shift by all 64 bits is undefined
    mask = ((np.uint64(1) << half) << half) - np.uint64(1)
    return (words[np.uint64(at)] >> np.uint64((8 * (start - at)) & 63)) & mask


@compiled
def _code(words: Any, offsets: Any, codes: Any, firsts: Any) -> int:
    """Fill in each row's code and each value's first row; give the number of values, or -1."""
    slots = np.full(2**_SLOT_BITS, -1, np.int8)
    heads, tails = np.zeros(_MOST_VALUES, np.uint64), np.zeros(_MOST_VALUES, np.uint64)
    lengths = np.zeros(_MOST_VALUES, np.int64)
    found = 0
    for row in range(len(codes)):
        start = np.int64(offsets[row])
        length = offsets[row + 1] - start
        head = _word(words, start, length)
        tail = _word(words, start + max(length - _WORD, 0), length)
        mixed = (head + tail * np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        slot = mixed >> np.uint64(64 - _SLOT_BITS)
        while True:
            code = slots[slot]
            if code < 0:
                if found == _MOST_VALUES:
                    return -1
                code = slots[slot] = found
                heads[code], tails[code], lengths[code], firsts[code] = head, tail, length, row
                found += 1
                break
            same = (heads[code] == head) & (tails[code] == tail) & (lengths[code] == length)
            if length > 2 * _WORD and same:
                other = offsets[firsts[code]]
                for step in range(_WORD, length - _WORD, _WORD):
                    same &= words[start + step] == words[other + step]
            if same:
                break
            slot = (slot + np.uint64(1)) & np.uint64(2**_SLOT_BITS - 1)
        codes[row] = code
    return found
