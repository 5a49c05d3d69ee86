"""A role needs evidence from the values, and --columns overrides it."""

import numpy as np
import pytest

from tscomplete_cli.errors import InputError

DAYS = [f"2031-05-{day:02}" for day in range(1, 21)]


def build_csv(header, format_row):
    return header + "\n" + "".join(f"{format_row(index, day)}\n" for index, day in enumerate(DAYS))


@pytest.mark.parametrize("names", ["lat,lon", "ma_long,vol_long"])
def test_columns_named_like_coordinates_are_series_if_they_vary(read, fill, names):
    text = build_csv(f"date,{names}", lambda index, day: f"{day},{50 + index / 10:.1f},{8 + index / 5:.1f}")
    assert fill(read(text.replace("50.5,9.0", ","))) == text


def test_the_fixed_coordinates_of_each_site_are_not_series(read):
    text = build_csv("date,site,lat,x", lambda index, day: f"{day},A,50.5,{index}\n{day},B,{'51.5' * (index != 3)},1.5")
    assert read(text).description["other_columns"] == {"lat": "coordinate"}


def test_one_text_does_not_make_measurements_a_flag(read, fill):
    text = build_csv("date,air_quality", lambda index, day: f"{day},{index + 0.5}")
    assert fill(read(text.replace(",7.5", ",Err"), na=("Err",))) == text


def test_constant_keys_and_codes_are_not_series(read):
    text = build_csv(
        "STN,date,x,setting,Method Type,Quality Code",
        lambda index, day: f"260,{day},{index / 2},21,102,{200 + index % 2}",
    )
    table = read(text)
    assert table.panel.names == ["x", "setting"]
    assert table.description["other_columns"] == {"STN": "id", "Method Type": "id", "Quality Code": "flag"}


def build_site_rows(index, day):
    instruments = [(site, 1) for site in range(10)] + [(4, 2)] * (index % 2)
    return "\n".join(f"{day},site {site},{number},{index + site + number / 2}" for site, number in instruments)


def test_a_column_that_separates_the_instruments_of_one_site_is_an_id(read, fill):
    text = build_csv("date,site,POC,x", build_site_rows)
    table = read(text.replace("05-06,site 4,2,10.0", "05-06,site 4,2,"))
    assert (table.description["id_columns"], len(table.panel.names)) == (["site", "POC"], 11)
    assert fill(table) == text


def test_a_value_that_differs_in_repeated_rows_is_not_an_id(read):
    text = build_csv(
        "date,site,alarm,x", lambda index, day: f"{day},A,{index % 2},{index}\n{day},B,{index // 3 % 2},{-index}"
    )
    text += "".join(f"{day},B,{1 - index // 3},0.5\n" for index, day in enumerate(DAYS[:6]))
    with pytest.raises(InputError, match="repeats the time"):
        read(text)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("lat", ["50.5"] * 20, "coordinate"),
        ("pump_status", [*"1111111111", *"2222222222"], "flag"),
        ("record", list(map(str, range(20))), "row counter"),
        ("day", list(map(str, range(1, 21))), "time stamp"),
    ],
)
def test_columns_overrides_an_inferred_role(read, fill, name, cells, role):
    text = build_csv(f"date,x,{name}", lambda index, day: f"{day},{np.sin(index):.2f},{cells[index]}")
    with_gap = text.replace(f"{np.sin(4):.2f},{cells[4]}\n", f"{np.sin(4):.2f},\n")
    assert read(with_gap).description["other_columns"] == {name: role}
    assert fill(read(with_gap, columns=(f"x,{name}",))) == text


def test_columns_overrides_an_inferred_time_axis(read):
    ramp = "depth,x\n" + "".join(f"{10 * index},{np.sin(index):.2f}\n" for index in range(20))
    assert read(ramp).panel.names == read(ramp, columns=("x",)).panel.names == ["x"]
    assert read(ramp, columns=("depth",)).panel.names == ["depth", "x"]
    sensors = "note,2001,2002,2003\na,1.5,2,3\nb,,5,7\nc,0.5,1,1\n"
    assert read(sensors).panel.names == ["a", "b", "c"]
    assert read(sensors, columns=("2001",)).panel.names == ["2001", "2002", "2003"]
