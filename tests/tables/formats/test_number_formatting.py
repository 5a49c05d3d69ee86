"""Vectorized rounding and formatting, against Python's built-in formatting."""

from decimal import Decimal

import numpy as np
import pytest

from tscomplete_cli.tables import strings
from tscomplete_cli.tables.formats import digits

VALUE_COUNT = 3000


def generate_values(rng, min_exponent=-323, max_exponent=307):
    exponents = rng.integers(min_exponent, max_exponent, VALUE_COUNT)
    values = rng.uniform(-10, 10, VALUE_COUNT) * digits.get_powers_of_ten(exponents)
    return np.r_[values[:-6], 0, 1, -1000, 999.9996, 0.0005, 9.9996e-7]


def format_values(values, decimals, mantissa_digits, separator="."):
    separators = np.full(len(values), ord(separator))
    return strings.to_list(digits.format_numbers(values, decimals, mantissa_digits, separators))


@pytest.mark.parametrize("exponent_range", [(-323, 307), (-20, 20)])
def test_every_float_is_written_exactly_in_any_format(exponent_range):
    rng = np.random.default_rng(0)
    values = np.r_[generate_values(rng, *exponent_range), np.finfo(float).max, 5e-324, 2.0**63]
    decimals = rng.integers(0, 25, values.size)
    mantissa_digits = rng.integers(2, 16, values.size) * (rng.random(values.size) < 0.5)
    rounded = digits.round_to_decimals(values, digits.limit_decimals(values, decimals, mantissa_digits))
    for expected in (values, np.nan_to_num(rounded)):
        texts = format_values(expected, decimals, mantissa_digits, ",")
        assert [float(text.replace(",", ".")) for text in texts] == expected.tolist()
        assert not any("." in text for text in texts)


@pytest.mark.parametrize("mantissa_digits", [2, 4, 9])
def test_scientific_notation_matches_printf(mantissa_digits):
    values = generate_values(np.random.default_rng(1), -307)
    precision = np.zeros(VALUE_COUNT, int), np.full(VALUE_COUNT, mantissa_digits)
    rounded = digits.round_to_decimals(values, digits.limit_decimals(values, *precision))
    assert format_values(rounded, *precision) == [f"{v:.{mantissa_digits - 1}e}" for v in values]


@pytest.mark.parametrize("decimals", [0, 3, 8, 17])
def test_positional_notation_matches_printf(decimals):
    values = generate_values(np.random.default_rng(2), -decimals - 2, 9 - decimals)[:-6]
    precision = np.full(values.size, decimals), np.zeros(values.size, int)
    rounded = digits.round_to_decimals(values, digits.limit_decimals(values, *precision))
    assert format_values(rounded, *precision) == [f"{v:z.{decimals}f}" for v in values]


def test_fixed_drops_decimals_that_would_overflow():
    values = np.array([0.000512345678901234, 1700000000.123456, 1e-30, -0.99999999999999999])
    texts = digits.format_fixed(values, np.full(4, 25), np.full(4, ord(".")))
    for text, value in zip(strings.to_list(texts), values, strict=True):
        assert abs(Decimal(text) - Decimal(value)) <= Decimal(max(abs(value), 1)) / 10**16
