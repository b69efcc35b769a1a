"""Profiles of whole arrays of numbers, computed without a Python object for each."""

from __future__ import annotations

import contextlib
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from ddbapi.model.numbers import NumberProfile, number_text

_ALWAYS_FITS_DOUBLE = 15  # digits
_ODD_SPELLING = r"[eE+]|^-?\.|^-?0\d|^-0$"


def profile_numbers(texts: pa.Array) -> tuple[pa.Array, NumberProfile]:
    """The numbers, as int64 if they all fit and else as canonical text, and their profile."""
    if texts.null_count == len(texts):
        return texts, NumberProfile()
    texts = _canonical(texts)
    unsigned = pc.ascii_ltrim(texts, "-0")
    lengths = pc.binary_length(unsigned)
    points = pc.find_substring(unsigned, ".")
    has_point = pc.greater_equal(points, 0)
    whole = pc.if_else(has_point, points, lengths)
    scale = max(pc.max(pc.subtract(lengths, whole)).as_py() - 1, 0)
    short = pc.max(lengths).as_py() <= _ALWAYS_FITS_DOUBLE
    fit_double = short or _survive_double(texts)
    numbers = texts
    if not scale:
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = texts.cast(pa.int64())
    fit_bigint = numbers is not texts
    return numbers, NumberProfile(pc.max(whole).as_py(), scale, fit_bigint, fit_double)


def _canonical(texts: pa.Array) -> pa.Array:
    """DynamoDB trims numbers itself; some servers that imitate it return them as written."""
    if pc.any(pc.match_substring_regex(texts, _ODD_SPELLING + r"|\.\d*0$|\.$")).as_py():
        texts = pc.replace_substring_regex(texts, r"(\.\d*[1-9])0+$|\.0*$", r"\1")
        if pc.any(pc.match_substring_regex(texts, _ODD_SPELLING + "|^-?$")).as_py():
            plain = [t if t is None else _plain(t) for t in texts.to_pylist()]
            return pa.array(plain, pa.string())
    return texts


def _plain(text: str) -> str:
    return number_text(Decimal(text if text.strip("+-") else 0))


def _survive_double(texts: pa.Array) -> bool:
    def significant(numbers: pa.Array) -> pa.Array:
        return pc.ascii_trim(pc.replace_substring(numbers, ".", ""), "-0")

    shortest = texts.cast(pa.float64()).cast(pa.string())
    mantissas = pc.list_element(pc.split_pattern(shortest, "e"), 0)
    return bool(pc.all(pc.equal(significant(mantissas), significant(texts))).as_py())
