"""The written table, the fill log and the constraints all see the same number."""

import csv
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tscomplete_cli import InputError, complete, complete_with_details

pytestmark = pytest.mark.filterwarnings("ignore::tscomplete_cli.FillWarning")

STEP_COUNT = 120
STEPS = np.arange(STEP_COUNT)
EXPONENTS = [-315, -200, -20, -12, -7, -5, -4, -2, 0, 1, 3, 5, 9, 13, 16, 18, 25, 200, 306]
TEXT_FORMATS = [
    repr,
    np.format_float_positional,
    "{:.3e}".format,
    "{:.16E}".format,
    "{:g}".format,
    "{:.17g}".format,
    lambda value: np.format_float_positional(value, 5, fractional=False, trim="-"),
]
PARQUET_TYPES = {
    pa.float64(): [1e-30, 1, 1e20],
    pa.float32(): [1e-30, 0.01, 1, 3e37],
    pa.float16(): [0.01, 1, 6000],
    pa.uint8(): [24],
    pa.int16(): [3, 3000],
    pa.int64(): [5, 1e14],
    pa.uint64(): [1e18],
    pa.decimal128(5, 2): [1, 90],
    pa.decimal128(38, 18): [1e-3, 1e6],
}


def generate_series(kind, rng):
    """Return values from 0 to about 10."""
    match kind:
        case "wave":
            return 5 + 4 * np.sin(STEPS / 3) + rng.uniform(-0.5, 0.5, STEP_COUNT)
        case "rising" | "falling":
            totals = np.cumsum(rng.random(STEP_COUNT) * (rng.random(STEP_COUNT) < 0.6))
            totals *= 10 / totals[-1]
            return totals if kind == "rising" else 10.5 - totals
        case "states":
            return np.resize([1.0, 2.5, 8.125], STEP_COUNT // 10).repeat(10)


def generate_gap_mask(rng):
    mask = rng.random(STEP_COUNT) < 0.1
    mask[rng.integers(20, 80) :][:9] = True
    mask[STEP_COUNT - rng.integers(0, 12) :] = True
    return mask


def read_columns(path):
    """Return each column as floats with NaN, parsed by Python itself."""
    if path.endswith(".parquet"):
        columns = pq.read_table(path).to_pydict()
    else:
        rows = list(csv.DictReader(Path(path).read_text().splitlines()))
        columns = {name: [row[name] for row in rows] for name in rows[0]}
    return {
        name: np.array([np.nan if cell in ("", None) else float(cell) for cell in cells])
        for name, cells in columns.items()
        if name not in ("series", "fill_column", "reason")
    }


def check_output(run_in_process, input_name, output_name, kind, gap_mask, rng):
    observations = read_columns(input_name)["x"]
    low, high = sorted(rng.choice(observations[~gap_mask], 2) * rng.uniform(0.8, 1))
    has_bounds = kind == "wave" and high - low > np.nanmax(observations) / 4
    flags = ["--bounds", f"{low}:{high}"] * bool(has_bounds) + ["--trend-only"] * rng.integers(2)
    run_in_process(input_name, "-o", output_name, "--fills", "fills.csv", *flags)
    written, log = read_columns(output_name)["x"], read_columns("fills.csv")
    fills = written[gap_mask]
    assert log["time"].tolist() == STEPS[gap_mask].tolist()
    assert log["value"].tolist() == fills.tolist()
    assert ((log["lower"] <= fills) & (fills <= log["upper"])).all()
    np.testing.assert_allclose(written[~gap_mask], observations[~gap_mask], rtol=1e-3)
    assert (fills >= 0).all()
    assert (fills / 1.6 <= np.nanmax(observations)).all()
    if has_bounds:
        assert ((low <= fills) & (fills <= high)).all()
    elif kind == "states":
        assert set(fills) <= set(written[~gap_mask])
    elif kind == "wave":
        assert abs(np.mean(fills / np.nanmax(observations)) - 0.5) < 0.25
    else:
        assert written.tolist() == sorted(written, reverse=kind == "falling")


@pytest.mark.parametrize("seed", range(4 * len(EXPONENTS)))
def test_text_of_any_magnitude_and_format(run_in_process, seed):
    rng = np.random.default_rng(seed)
    kind = ["wave", "rising", "falling", "states"][seed // len(EXPONENTS)]
    values = generate_series(kind, rng) * float(f"1e{EXPONENTS[seed % len(EXPONENTS)]}")
    format_value, gap_mask = TEXT_FORMATS[seed % len(TEXT_FORMATS)], generate_gap_mask(rng)
    cells = ["" if gap_mask[step] else format_value(float(values[step])) for step in STEPS]
    Path("in.csv").write_text("step,x\n" + "".join(map("{},{}\n".format, STEPS, cells, strict=True)))
    output_name = rng.choice(["out.csv", "out.csv", "out.parquet"])
    check_output(run_in_process, "in.csv", output_name, kind, gap_mask, rng)


@pytest.mark.parametrize("kind", ["wave", "rising", "falling", "states"])
@pytest.mark.parametrize(
    ("data_type", "scale"), [(t, scale) for t, scales in PARQUET_TYPES.items() for scale in scales], ids=str
)
def test_parquet_of_any_type(run_in_process, data_type, scale, kind):
    rng = np.random.default_rng([data_type.id, ord(kind[0]), int(np.log10(scale)) + 50])
    values, gap_mask = generate_series(kind, rng) * scale, generate_gap_mask(rng)
    if pa.types.is_decimal(data_type):
        cells = [Decimal(f"{value:.{min(data_type.scale, 7)}f}") for value in values]
        column = pa.array(cells, data_type, mask=gap_mask)
    else:
        column = pa.array(values.astype(data_type.to_pandas_dtype()), mask=gap_mask)
    pq.write_table(pa.table({"step": STEPS, "x": column}), "in.parquet")
    output_name = rng.choice(["out.parquet", "out.parquet", "out.csv"])
    check_output(run_in_process, "in.parquet", output_name, kind, gap_mask, rng)


def complete_text(run_in_process, cells, *flags):
    Path("in.csv").write_text("step,x\n" + "".join(f"{i},{c}\n" for i, c in enumerate(cells)))
    run_in_process("in.csv", "-o", "out.csv", *flags)
    return [line.partition(",")[2] for line in Path("out.csv").read_text().splitlines()[1:]]


def test_a_constraint_gets_the_digits_that_it_needs(run_in_process):
    assert complete_text(run_in_process, [1, 3, "", 2, 5], "--bounds", "0.2:0.8")[2] == "0.8"
    assert complete_text(run_in_process, [1, 3, "", 2, 5], "--bounds", "0.2:1.8")[2] == "1"
    held = complete_text(run_in_process, [1.5, 2.5, 0.5, 3.5, 2.125, "", 2.5], "--hold", "x")
    assert held[5] == "2.125"


def test_bounds_that_the_column_type_cannot_meet_are_rejected():
    table = pa.table({"step": range(5), "x": pa.array([1, 3, None, 2, 5], pa.uint8())})
    for bounds in ("0.2:0.8", "300:400"):
        with pytest.raises(InputError, match=f"'x' has no value within bounds {bounds}"):
            complete(table, bounds=bounds)


@pytest.mark.parametrize(("dtype", "increment"), [("u1", 15), ("i2", 2000), ("f2", 4000)])
def test_an_extrapolation_stops_at_the_limit_of_the_type(dtype, increment):
    values = (np.minimum(np.arange(20), 16) * increment).astype(dtype)
    table = pa.table({"step": range(20), "x": pa.array(values, mask=np.arange(20) > 16)})
    filled, log, _ = complete_with_details(table)
    maximum = (np.finfo if dtype == "f2" else np.iinfo)(dtype).max
    assert filled["x"].to_pylist()[17:] == log["value"].to_pylist() == [maximum] * 3


def test_each_column_of_a_table_with_series_in_rows_has_its_own_type():
    columns = {str(2001 + i): [1.25 + i, None if i == 3 else 2.25 + i] for i in range(8)}
    columns["2006"] = pa.array([None, 7], pa.int32())
    filled, log, _ = complete_with_details(pa.table({"site": ["a", "b"], **columns}), decimals=2)
    assert log["value"].to_pylist() == [filled["2006"][0].as_py(), filled["2004"][1].as_py()]
    assert filled["2006"][0].as_py() == 6
    assert filled["2004"][1].as_py() % 1 > 0


def test_counts_keep_their_total():
    counts = np.random.default_rng(0).poisson(0.4, 400).astype(float)
    counts[100:160] = np.nan
    rounded, unrounded = complete(counts)[100:160], complete(counts, decimals=6)[100:160]
    assert set(rounded) == {0, 1}
    assert abs(rounded.sum() - unrounded.sum()) <= 0.5


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("tick_probability", [0.02, 0.25])
def test_an_integer_counter_never_changes_direction(sign, tick_probability):
    rng = np.random.default_rng(1)
    counter = 1000.0 + sign * np.cumsum(rng.random(300) < tick_probability)
    counter[100:140] = counter[200:260] = np.nan
    assert (sign * np.diff(complete(counter)) >= 0).all()


@pytest.mark.parametrize(
    ("gap", "is_filled"),
    [
        (slice(400, None), False),
        (slice(0, 50), False),
        (slice(203, 228), False),
        (slice(-3, None), True),
        (slice(205, 210), True),
    ],
)
def test_a_gap_in_which_a_counter_wraps_stays_empty(gap, is_filled):
    truth = (np.cumsum(np.random.default_rng(0).normal(1, 0.2, 470)) % 20).round(2)
    counter = truth.copy()
    counter[gap] = np.nan
    filled, _, report = complete_with_details(counter)
    if is_filled:
        np.testing.assert_allclose(filled, truth, atol=1)
    else:
        np.testing.assert_array_equal(filled, counter)
        assert report["cells"]["left"]["meter_reset"] == truth[gap].size


@pytest.mark.parametrize("options", [{}, {"trend_only": True, "basis": "identity"}])
def test_a_fixed_penalty_on_mixed_scales_stays_in_range(options):
    rng = np.random.default_rng(0)
    phases = np.arange(480)[:, None] * np.pi / 12 + np.arange(5)
    standard = np.sin(phases) + 0.2 * rng.normal(size=phases.shape)
    truth = standard * [1, 0.01, 5, 1e3, 1e5] + [20, 0.5, 1013, 5e3, 1e6]
    data = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
    errors = (complete(data, select="fixed", **options) - truth) / truth.std(axis=0)
    assert (np.sqrt((errors**2).sum(axis=0) / np.isnan(data).sum(axis=0)) < 0.8).all()


@pytest.mark.parametrize("options", [{}, {"trend_only": True}])
@pytest.mark.parametrize("scale", [1e-310, 1.7e308])
def test_values_at_the_limits_of_float64(scale, options):
    truth = np.sin(STEPS * np.pi / 6) * np.random.default_rng(0).uniform(0.95, 1, STEP_COUNT)
    data = np.where((STEPS > 50) & (STEPS < 57), np.nan, truth * scale)
    filled, log, _ = complete_with_details(data, **options)
    np.testing.assert_allclose(filled / scale, truth, atol=0.1)
    assert (log["upper"].to_numpy() > log["lower"].to_numpy()).all()


@pytest.mark.parametrize("spike", [1e6, 1.7e308])
def test_adjacent_spikes_of_opposite_sign_stay_out_of_the_fit(spike):
    data = np.sin(STEPS * np.pi / 6) + np.random.default_rng(0).normal(0, 0.05, STEP_COUNT)
    data[[7, 8]], data[51:57] = [spike, -spike], np.nan
    np.testing.assert_allclose(complete(data)[51:57], np.sin(STEPS * np.pi / 6)[51:57], atol=0.2)
