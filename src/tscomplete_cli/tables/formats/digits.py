"""Decimal rounding and formatting of many numbers at once. Arrow's casts take no precision."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.tables import arrays, strings

MAX_SIGNIFICANT_DIGITS = 15
"""Every decimal number of this many digits survives conversion to float64 and back."""
MAX_DECIMALS = 340
"""Enough for the smallest float64, so this many decimals is no limit."""

_MAX_FIXED_DIGITS = 17  # With one more for the decimal separator, they fit an int64.
_MAX_FIXED_VALUE = 9e18
_INTEGER_POWERS = 10 ** np.arange(_MAX_FIXED_DIGITS + 2)
_MIN_EXPONENT = -323
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(_MIN_EXPONENT, 309)])
_MAX_EXACT_EXPONENT = 22  # Larger powers of ten are not exact in float64.


def get_powers_of_ten(exponents: Ints) -> Floats:
    """Return 10 ** exponents, limited to the positive range of float64."""
    return _POWERS_OF_TEN.take(exponents - _MIN_EXPONENT, mode="clip")


def compute_exponents(values: Floats) -> Ints:
    """Return floor(log10 |values|), exact at the powers of ten, and 0 for zero."""
    exponents = np.searchsorted(_POWERS_OF_TEN, abs(values), "right") - 1 + _MIN_EXPONENT
    return np.where(values == 0, 0, exponents)


def limit_decimals(values: Floats, decimals: Ints, mantissa_digits: Ints) -> Ints:
    """Return the decimals of each value, reduced where they would need too many digits.

    All arguments have shape (value_count,). Where `mantissa_digits` is positive, a value has that
    many significant digits and `decimals` is ignored; the result may then be negative.
    """
    is_scientific = mantissa_digits > 0
    exceeds_precision = abs(values) >= get_powers_of_ten(MAX_SIGNIFICANT_DIGITS - decimals)
    indices = np.flatnonzero(is_scientific | exceeds_precision)
    exponents = compute_exponents(values[indices])
    decimals = decimals.copy()
    decimals[indices] = np.where(
        is_scientific[indices],
        mantissa_digits[indices] - 1 - exponents,
        np.maximum(MAX_SIGNIFICANT_DIGITS - 1 - exponents, 0),
    )
    return decimals


def round_to_decimals(values: Floats, decimals: Ints) -> Floats:
    """Return the float64 that each value's text would parse as, with `limit_decimals` applied."""
    significands = _compute_significands(values, decimals)
    # Division rounds correctly if both operands are exact. Otherwise Arrow's parser does.
    rounded = significands / get_powers_of_ten(decimals.clip(0, _MAX_EXACT_EXPONENT))
    inexact = np.flatnonzero((decimals < 0) | (decimals > _MAX_EXACT_EXPONENT))
    if inexact.size:
        parts = significands[inexact].astype(np.int64), -decimals[inexact]
        texts = strings.join_texts(*(strings.to_text(arrays.to_arrow(part)) for part in parts), separator="e")
        rounded[inexact] = arrays.to_numpy(arrays.cast_array(texts, pa.float64()))
    return np.asarray(rounded + 0.0)  # Adding zero turns -0 into 0.


def _compute_significands(values: Floats, decimals: Ints) -> Floats:
    """Return round(values * 10 ** decimals), in two factors since one could overflow."""
    half = decimals // 2
    return np.asarray(np.rint(values * get_powers_of_ten(half) * get_powers_of_ten(decimals - half)))


def format_numbers(values: Floats, decimals: Ints, mantissa_digits: Ints, separators: Ints) -> pa.Array:
    """Return texts that parse back to exactly `values`, which are finite.

    A value that its `decimals` or `mantissa_digits` cannot express is written with the fewest
    digits that can. `separators` holds each value's decimal separator as a byte.
    """
    decimals = limit_decimals(values, decimals, mantissa_digits)
    is_exact = round_to_decimals(values, decimals) == values
    is_scientific = is_exact & (mantissa_digits > 0)
    is_fixed = is_exact & ~is_scientific & (decimals <= _MAX_FIXED_DIGITS)
    is_fixed &= abs(values) < _MAX_FIXED_VALUE
    texts = format_fixed(np.where(is_fixed, values, 0), decimals * is_fixed, separators)
    if (mask := is_scientific).any():
        scientific = _format_scientific(values[mask], decimals[mask], mantissa_digits[mask], separators[mask])
        texts = replace_texts(texts, mask, scientific)
    if (mask := ~(is_fixed | is_scientific)).any():
        texts = replace_texts(texts, mask, _format_shortest(values[mask], separators[mask]))
    return texts


def format_fixed(values: Floats, decimals: Ints, separators: Ints) -> pa.Array:
    """Format in positional notation, with at most 17 digits after any that fit an int64.

    Arrow formats one integer per value, in which a 0 stands for the decimal separator and a 1
    for a leading zero. Those two bytes are then overwritten.
    """
    magnitudes = np.abs(values)
    if magnitudes.max(initial=0) + 1 >= 10.0 ** (_MAX_FIXED_DIGITS - decimals.max(initial=0)):
        integer_digits = np.searchsorted(_INTEGER_POWERS, magnitudes, "right")
        decimals = np.clip(decimals, 0, np.maximum(_MAX_FIXED_DIGITS - integer_digits, 0))
    scale, has_fraction = _INTEGER_POWERS[decimals], decimals > 0
    integer = magnitudes.astype(np.int64)
    fraction = np.rint((magnitudes - integer) * scale).astype(np.int64)
    has_carry = fraction == scale
    integer += has_carry
    fraction[has_carry] = 0
    has_leading_zero = has_fraction & (integer == 0)
    digits = np.where(has_fraction, (integer + has_leading_zero) * scale * 10 + fraction, integer)
    np.negative(digits, out=digits, where=(values < 0) & (integer + fraction > 0))
    data, offsets = arrays.get_binary_buffers(strings.to_text(arrays.to_arrow(digits)))
    data, separator_offsets = data.copy(), offsets[1:] - decimals - 1
    data[separator_offsets[has_fraction]] = separators[has_fraction]
    data[separator_offsets[has_leading_zero] - 1] = ord("0")
    return arrays.build_binary_array(data, offsets)


def _format_scientific(values: Floats, decimals: Ints, mantissa_digits: Ints, separators: Ints) -> pa.Array:
    """Format as `1.48e+01`."""
    mantissas = _compute_significands(values, decimals) / get_powers_of_ten(mantissa_digits - 1)
    exponents, indices = np.unique(mantissa_digits - 1 - decimals, return_inverse=True)
    suffixes = arrays.from_strings(f"e{exponent:+03}" for exponent in exponents)
    texts = format_fixed(mantissas, mantissa_digits - 1, separators)
    return strings.join_texts(texts, arrays.take_elements(suffixes, indices))


def _format_shortest(values: Floats, separators: Ints) -> pa.Array:
    data, offsets = arrays.get_binary_buffers(strings.to_text(arrays.to_arrow(values)))
    separator_bytes = separators.astype(np.uint8).repeat(np.diff(offsets))
    return arrays.build_binary_array(np.where(data == ord("."), separator_bytes, data), offsets)


def replace_texts(texts: pa.Array, mask: Mask, replacements: pa.Array) -> pa.Array:
    """Return `texts` with the elements in `mask` replaced. `replacements` has one element per true value."""
    return pc.replace_with_mask(texts, arrays.to_arrow(mask), replacements)


def insert_thousands_separators(texts: pa.Array, separator: bytes) -> pa.Array:
    for _ in range(_MAX_FIXED_DIGITS // 3 + 1):
        texts = strings.replace_pattern(texts, r"^(-?\d+)(\d{3})", b"\\1" + separator + b"\\2")
    return texts


def count_max_decimals(texts: pa.Array) -> int:
    (fractions,) = strings.extract_groups(texts, r"[.,](?P<digits>\d+)")
    return int(strings.get_lengths(fractions).max(initial=0))
