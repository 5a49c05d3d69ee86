"""Write the synthetic example files to data/. The output is deterministic.

All functions draw from one seeded generator, so the order of the calls determines the data.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

DATA_DIRECTORY = Path(__file__).parent / "data"
STEP_COUNT = 14 * 24
STEPS = np.arange(STEP_COUNT)
TIMESTAMPS = np.datetime64("2024-03-04T00:00") + STEPS.astype("timedelta64[h]")
ROOMS = ("office", "lab", "hall", "store")
MAX_OUTAGE_STEPS = 13
ABSENT_STEPS = range(100, 105)

rng = np.random.default_rng(0)


def generate_ar1_noise(coefficient, standard_deviation):
    """Return AR(1) noise of shape (STEP_COUNT,), as a moving average truncated to 100 lags."""
    kernel = coefficient ** np.arange(100)
    noise = np.convolve(rng.normal(size=STEP_COUNT + kernel.size - 1), kernel, "valid")
    return standard_deviation * noise / np.linalg.norm(kernel)


def compute_daily_cycle(peak_hour):
    """Return a cosine with a period of 24 steps and its maximum at `peak_hour`."""
    return np.cos(2 * np.pi * (STEPS - peak_hour) / 24)


def insert_gaps(values):
    """Return a copy of `values` with NaN in two outages and at six random steps."""
    values = values.copy()
    for start in rng.integers(1, STEP_COUNT - MAX_OUTAGE_STEPS - 2, size=2):
        values[start : start + rng.integers(3, MAX_OUTAGE_STEPS + 1)] = np.nan
    values[rng.integers(1, STEP_COUNT - 1, size=6)] = np.nan
    return values


def format_values(values, decimals):
    return ["" if np.isnan(value) else f"{value:.{decimals}f}" for value in values]


def write_csv(file_name, header, rows, delimiter=","):
    lines = [delimiter.join(row) + "\n" for row in (header, *rows)]
    (DATA_DIRECTORY / file_name).write_text("".join(lines), newline="")


def generate_series():
    """Return the series of one building by name, without gaps."""
    weather_anomaly, cloud_anomaly = generate_ar1_noise(0.97, 2.2), generate_ar1_noise(0.9, 0.25)
    outside = 7 + 4 * compute_daily_cycle(15) + weather_anomaly + generate_ar1_noise(0.5, 0.2)
    is_weekday = STEPS // 24 % 7 < 5
    occupancy = is_weekday * np.clip(1.5 * compute_daily_cycle(13), 0, 1)
    room_temperatures = {
        room: 18 + 0.2 * (index + 1) * (outside - 7) + (3 - index) * occupancy + generate_ar1_noise(0.8, 0.15)
        for index, room in enumerate(ROOMS)
    }
    humidity = np.clip(78 - 14 * compute_daily_cycle(15) - 2 * weather_anomaly + generate_ar1_noise(0.8, 3), 0, 100)
    solar = 4.2 * np.clip(compute_daily_cycle(12) - 0.1, 0, 1) * np.clip(0.7 - cloud_anomaly, 0.1, 1)
    load = 6 + 9 * occupancy + 0.3 * (12 - outside) + generate_ar1_noise(0.6, 0.4)
    return {"outside": outside, "humidity": humidity, "solar": solar, "load": load, **room_temperatures}


def write_wide_csv(series):
    """Write one column per sensor."""
    columns = {
        "time": [str(timestamp).replace("T", " ") for timestamp in TIMESTAMPS],
        "outside_c": format_values(insert_gaps(series["outside"]), 1),
        "office_c": format_values(insert_gaps(series["office"]), 1),
        "lab_c": format_values(insert_gaps(series["lab"]), 1),
        "humidity_pct": format_values(insert_gaps(series["humidity"]), 0),
        "solar_kw": format_values(insert_gaps(series["solar"]), 2),
        "load_kw": format_values(insert_gaps(series["load"]), 2),
    }
    write_csv("sensors.csv", columns, zip(*columns.values(), strict=True))


def write_long_csv(series):
    """Write one row per room and step, with no rows for ABSENT_STEPS."""
    cells = {room: format_values(insert_gaps(series[room]), 2) for room in ROOMS}
    present_steps = np.setdiff1d(STEPS, ABSENT_STEPS)
    rows = [(f"{TIMESTAMPS[step]}:00Z", room, cells[room][step]) for step in present_steps for room in ROOMS]
    write_csv("rooms_long.csv", ["time", "room", "temperature_c"], rows)


def write_semicolon_csv(series):
    """Write a German spreadsheet export, with decimal commas, day-first dates and a cumulative counter."""
    times = [timestamp.item().strftime("%d.%m.%Y %H:%M") for timestamp in TIMESTAMPS]
    energy_counter = 5200 + np.cumsum(series["load"])
    columns = [
        [cell.replace(".", ",") or "n/a" for cell in format_values(insert_gaps(values), 1)]
        for values in (series["outside"], series["load"], energy_counter)
    ]
    header = ["Zeit", "Aussen [C]", "Last [kW]", "Zaehler [kWh]"]
    write_csv("meter_semicolon.csv", header, zip(times, *columns, strict=True), ";")


def write_parquet(series):
    """Write one float32 column per room, with nulls in the gaps."""
    columns = {room: pa.array(insert_gaps(series[room]).round(2), pa.float32(), from_pandas=True) for room in ROOMS}
    pq.write_table(pa.table({"time": TIMESTAMPS.astype("M8[ms]"), **columns}), DATA_DIRECTORY / "rooms.parquet")


def main():
    series = generate_series()
    write_wide_csv(series)
    write_long_csv(series)
    write_semicolon_csv(series)
    write_parquet(series)


if __name__ == "__main__":
    main()
