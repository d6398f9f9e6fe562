from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from xlsxwriter import Workbook

from mpcloop import InputError, Problem
from mpcloop.logs import Dialect, read_log, read_logs
from mpcloop.store import End
from tests.logs.samples import HEADER, SCHEMA, SECONDS, rows, text

OSLO = ZoneInfo("Europe/Oslo")


@pytest.fixture
def read(tmp_path):
    def read(contents, schema=SCHEMA, **dialect):
        path = tmp_path / "log.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return read_logs(schema, [path], Dialect(**dialect)).records

    return read


def assert_is_the_sample(records):
    values = np.array([row[1:] for row in rows()])
    read = np.c_[records["state"], records["action"], records["forecast"]]
    np.testing.assert_array_equal(read, values[:, :3])
    np.testing.assert_array_equal(records["previous_action"][:, 0], [np.nan, *values[:-1, 1]])
    np.testing.assert_array_equal(records["previous_cost"], [np.nan, *values[:-1, 3]])
    np.testing.assert_array_equal(records["time"], SECONDS + 900 * np.arange(12))
    assert records["step"].tolist() == list(range(12))
    assert records["end"].tolist() == [End.NO] * 11 + [End.TRUNCATED]


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def with_header(*header):
    return text(header=header)


SAVED = {
    "clean": text(),
    "semicolons": text(separator=";", number=german, time=lambda t: f"{t:%d.%m.%Y %H:%M}"),
    "tabs in UTF-16": text(separator="\t").encode("utf-16"),
    "mark and CRLF": text().replace("\n", "\r\n").encode("utf-8-sig"),
    "units": with_header("Timestamp", "Room (°C)", " HEAT [W]", "Outdoor", "Cost").encode("cp1252"),
    "row of units": text().replace("cost\n", "cost\n,°C,W,°C,€\n"),
    "title": "Room log, March\n\n" + text(),
    "empty rows": text().replace("\n", "\n\n,,,,\n"),
    "thousands": text(number=lambda value: f'"{value:,.2f}"'),
    "newest first": text(rows()[::-1]),
    "written twice": text() + text(),
    "American": text(time=lambda t: f"{t:%m/%d/%Y %I:%M %p}"),
    "British": text(time=lambda t: f"{t:%d/%m/%y %H:%M:%S}"),
    "zone": text(time=lambda t: t.replace(tzinfo=UTC).astimezone(OSLO).isoformat()),
    "Unix": text(time=lambda t: str(t.replace(tzinfo=UTC).timestamp())),
    "spreadsheet days": text(time=lambda t: str((t - datetime(1899, 12, 30)) / timedelta(1))),
    "remarks": text().replace("cost\n", "cost\n# door open\n") + "Total,,9000,,30\n",
    "date apart": text(header=["Date", *HEADER], time=lambda t: f"{t:%Y-%m-%d,%H:%M}"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, name):
    assert_is_the_sample(read(SAVED[name]))


def test_a_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with Workbook(tmp_path / "log.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "room")
        sheet = book.add_worksheet("March")
        for number, row in enumerate([["The log"], [], HEADER, *rows()], 1):
            sheet.write_row(number, 2, row)
    assert_is_the_sample(read_logs(SCHEMA, [tmp_path / "log.xlsx"]).records)


def test_parquet(tmp_path):
    pl.DataFrame(rows(), HEADER, orient="row").write_parquet(tmp_path / "log.parquet")
    assert_is_the_sample(read_logs(SCHEMA, [tmp_path / "log.parquet"]).records)


def test_other_headers_and_fixed_values(read):
    contents = with_header("Zeit", "TI-101", "heat", "ignored", "cost")
    records = read(contents, columns={"time": "Zeit", "room": "ti-101"}, values={"outdoor": 4})
    assert records["state"][0] == rows()[0][1]
    assert (records["forecast"] == 4).all()


def test_jitter_joins_and_gaps_split(read):
    table = rows(40)
    for row, jitter in zip(table, np.random.default_rng(1).uniform(-90, 90, 40), strict=True):
        row[0] += timedelta(seconds=jitter)
    table[20][1] = "NaN"  # no state: the row goes
    table[30][2] = ""  # no action: the row can still end an episode
    del table[10]
    records = read(text(table))
    assert (records["step"][records["end"] > 0] + 1).tolist() == [10, 9, 10, 9]
    assert len(set(records["episode"])) == 4


def test_a_stopwatch_that_starts_again_starts_an_episode(read):
    table = [[0.25 * (i % 6), *row[1:]] for i, row in enumerate(rows())]
    assert read(text(table))["step"].tolist() == [*range(6)] * 2


def test_the_hour_that_autumn_repeats(read):
    table = rows(16, datetime(2024, 10, 26, 23, tzinfo=UTC))
    contents = text(table, time=lambda t: f"{t.astimezone(OSLO):%Y-%m-%d %H:%M}")
    times = read(contents, timezone="Europe/Oslo")["time"]
    assert times.tolist() == [row[0].timestamp() for row in table]
    with pytest.raises(InputError, match=r"row 10, column 'time'.*row 6.*--timezone"):
        read(contents)


def test_plants_are_told_apart(read):
    table = [[*row, plant] for row in rows(3) for plant in ("a", "b")]
    records = read(text(table, [*HEADER, "plant"]))
    assert records["step"].tolist() == [0, 1, 2] * 2
    assert len(set(records["plant"])) == 2


def test_measurements_may_be_missing_and_a_constant_may_borrow_a_first_reading(read):
    problem = Problem("rod", horizon=3, dt=1)
    x, u, ambient = problem.state("x", 2), problem.action("u"), problem.constant("ambient")
    problem.step(x=0.9 * x + u + 0.1 * ambient)
    problem.cost(error=x[0] ** 2)
    problem.measure(T=x[0], noise=0.1)
    records = read(
        "t,T,u\n0,20,1\n1,,1\n2,22,1\n", problem.build().schema, columns={"ambient": "T"}
    )
    np.testing.assert_array_equal(records["measurement"][:, 0], [20, np.nan, 22])
    assert records["constants"].tolist() == [[20]] * 3
    assert np.isnan(records["state"]).all()


def changed(row, column, value):
    table = rows()
    table[row][column] = value
    return text(table)


EARLY = rows(4, datetime(2024, 1, 2))
REFUSED = {
    "Title\n\n" + changed(3, 1, "warm"): "row 7, column 'room': 'warm' is not a number",
    changed(3, 1, "inf"): "row 5, column 'room': 'inf' is not finite",
    changed(3, 1, '"20,5"'): "row 5, column 'room': '20,5' has a decimal comma, but row 2",
    changed(3, 1, "20,5"): "row 5: has more cells than the header",
    changed(3, 0, "noon"): "row 5, column 'time': 'noon' is not a date",
    changed(3, 0, rows()[2][0]): "row 5, column 'time'.*same step as row 4",
    changed(3, 0, "2024-03-13 22:45+01:00"): "row 2, column 'time'.*--timezone",
    "room;heat;outdoor\n20;1.500;3\n21;2.000;4\n": "row 2, column 'heat'.*--decimal",
    text(EARLY, time=lambda t: f"{t:%d/%m/%Y %H:%M}"): "row 2, column 'time'.*--dates",
    text(rows()[::2]): "rows are 1800 apart, but one step is 0.25",
    with_header("time", "room", "power", "outdoor", "cost"): "row 1: no column.*'heat'.*--map",
    with_header("time", "room", "heat", "outdoor", "room"): "columns 2 .* and 5 .* 'room'",
    ",".join(HEADER): "has no rows",
    "": "is empty",
}


@pytest.mark.parametrize("contents", REFUSED, ids=REFUSED.values())
def test_what_is_wrong_or_ambiguous_is_named(read, contents):
    with pytest.raises(InputError, match=f"log.csv.*{REFUSED[contents]}"):
        read(contents)


def test_options_settle_what_is_ambiguous(read):
    contents = "room;heat;outdoor\n20;1.500;3\n21;2.000;4\n"
    assert read(contents, decimal=",")["action"][0] == 1500
    assert read(contents, decimal=".")["action"][0] == 1.5
    contents = text(EARLY, time=lambda t: f"{t:%d/%m/%Y %H:%M}")
    assert (
        read(contents, dates="mdy")["time"][0] - read(contents, dates="dmy")["time"][0] == 2592000
    )
    assert len(read(text(rows()[::2]), interval=1800)) == 6


@pytest.mark.parametrize("name", ["log.xlsx", "log.parquet", "log.csv", "absent.csv"])
def test_a_file_of_another_kind(tmp_path, name):
    for suffix in ("xlsx", "parquet", "csv"):
        (tmp_path / f"log.{suffix}").write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(InputError, match=name):
        read_log(SCHEMA, tmp_path / name)


def test_past_values_are_worked_out_within_each_episode(read):
    problem = Problem("pipe", horizon=3, dt=1)
    y, u = problem.state("y"), problem.action("u", guess=9)
    problem.step(y=problem.past(y) + problem.past(u, 2))
    problem.cost(error=y**2)
    records = read("t,y,u\n0,1,5\n1,2,6\n2,3,7\n7,4,8\n8,5,0\n", problem.build().schema)
    expected = [[1, 1, 9, 9], [2, 1, 5, 9], [3, 2, 6, 5], [4, 4, 9, 9], [5, 4, 8, 9]]
    assert records["state"].tolist() == expected


def test_a_table_may_lie_anywhere_in_any_sheet(tmp_path):
    with Workbook(tmp_path / "log.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet("data")
        for number, row in enumerate([HEADER, *rows()], 3):
            sheet.write_row(number, 2, row)
    steps = read_logs(SCHEMA, [tmp_path / "log.xlsx"])
    assert steps.records["state"][:, 0].tolist() == [row[1] for row in rows()]
    with Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet("empty")
    with pytest.raises(InputError, match="no column is called 'room'"):
        read_logs(SCHEMA, [tmp_path / "log.xlsx"])
