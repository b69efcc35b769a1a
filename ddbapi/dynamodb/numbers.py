"""Profiles of whole arrays of numbers, computed without a Python object for each."""

from __future__ import annotations

import contextlib
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ddbapi.model.numbers import NumberProfile, number_text

_ALWAYS_FITS_DOUBLE = 15  # digits
_MINUS, _POINT, _ZERO, _NINE = b"-.09"


def profile_numbers(texts: pa.Array) -> tuple[pa.Array, NumberProfile]:
    """The numbers, as int64 if they all fit and else as canonical text, and their profile."""
    if texts.null_count == len(texts):
        return texts, NumberProfile()
    _, offset_bytes, text_bytes = texts.buffers()
    offsets = np.frombuffer(offset_bytes, np.int32, len(texts) + 1, 4 * texts.offset)
    characters = np.frombuffer(text_bytes, np.uint8, offsets[-1])
    starts, ends = offsets[:-1], offsets[1:]
    if texts.null_count:
        present = ends > starts
        starts, ends = starts[present], ends[present]
    starts = starts + (characters[starts] == _MINUS)

    points = np.flatnonzero(characters[offsets[0] :] == _POINT) + offsets[0]
    fractional = np.searchsorted(ends, points, side="right")
    whole = ends - starts
    whole[fractional] = points - starts[fractional]
    below_one = characters[starts] == _ZERO
    last_decimals = characters[ends[fractional] - 1]
    # DynamoDB trims numbers itself; some servers that imitate it return them as written.
    if (
        characters.min() < _MINUS
        or characters.max() > _NINE
        or (whole == 0).any()
        or (below_one & (whole > 1)).any()
        or (last_decimals <= _ZERO).any()
    ):
        return profile_numbers(_trimmed(texts))

    scale = int((ends[fractional] - points).max(initial=1)) - 1
    fit_double = (ends - starts).max() <= _ALWAYS_FITS_DOUBLE or _survive_double(texts)
    numbers = texts
    if not scale:
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = texts.cast(pa.int64())
    whole_digits = int((whole - below_one).max())
    return numbers, NumberProfile(whole_digits, scale, numbers is not texts, bool(fit_double))


def _trimmed(texts: pa.Array) -> pa.Array:
    plain = [text and number_text(Decimal(text)) for text in texts.to_pylist()]
    return pa.array(plain, pa.string())


def _survive_double(texts: pa.Array) -> bool:
    def significant(numbers: pa.Array) -> pa.Array:
        return pc.ascii_trim(pc.replace_substring(numbers, ".", ""), "-0")

    shortest = texts.cast(pa.float64()).cast(pa.string())
    mantissas = pc.list_element(pc.split_pattern(shortest, "e"), 0)
    return bool(pc.all(pc.equal(significant(mantissas), significant(texts))).as_py())
