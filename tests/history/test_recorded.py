import csv
import io
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.errors import BadInput
from bot.history.spreadsheet import Dates, read_rows, write_row
from tests.support.recorded import HEADER, cell, read

PLAIN = HEADER + cell(run=31765236328, gfx1151="failure")


def with_delimiter(delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(csv.reader(PLAIN.split()))
    return text.getvalue()


SAVED = {
    "semicolons and decimal commas": with_delimiter(";").replace("3.10", "3,1"),
    "tabs": with_delimiter("\t"),
    "a title and empty rows": f"sep=,\nOur nights\n\n{PLAIN},,,,,,,,,\n",
    "a number for a Python": PLAIN.replace("3.10", "3.1"),
    "wide digits": PLAIN.replace("3.10", "\uff13.\uff11\uff10"),
    "month first": PLAIN.replace("2026-08-14", "8/14/26"),
    "day first": PLAIN.replace("2026-08-14", "14.08.2026"),
    "a serial date": PLAIN.replace("2026-08-14", "46248"),
    "grouped digits": PLAIN.replace("31765236328", '"31,765,236,328"'),
    "a whole exponent": PLAIN.replace("31765236328", "3.1765236328E+10"),
    "capitals": PLAIN.upper().replace("RELEASE", "release").replace("RUN_ID", "Run ID"),
    "two files joined": PLAIN + PLAIN,
}


@pytest.mark.parametrize("form", SAVED)
def test_what_a_spreadsheet_saves_reads_as_the_original(form):
    [run] = read(SAVED[form])[0]

    assert (str(run.night), run.id) == ("2026-08-14", 31765236328)
    assert [cell.key for cell in run.cells] == [("3.10", "release/2.14")]
    assert [run] == read(PLAIN)[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("31765236328", "3.17652E+10", ":2: run_id '3.17652E+10' has lost digits"),
        ("2026-08-14", "03/04/2026", "could be day first or month first"),
        ("2026-08-14", "2026-02-30", "is not a date"),
        ("2026-08-14", "Aug 2026", "is not a date"),
        ("2026-08-14", "14:04", "is not a date"),
        ("2026-08-14", "2026-08-14 14:04 EST", "is not a date"),
        ("2026-08-14", "2026-08-14 14:04+99:00", "is not a date"),
        ("31765236328", "4711.5", "is not a whole number"),
        ("31765236328", "NaN", "is not a whole number"),
        ("31765236328", "1E+999999999", "is not a whole number"),
        ("failure", "failed", ":4: conclusion 'failed' is not known here. Did you mean 'failure'?"),
        ("3.10", "#N/A", "is not a Python version"),
        ("linux", "macos", "Choose from: linux."),
        ("test,gfx1151", "test,gfx94X", ":4: line 3 has this job too"),
        ("test,gfx1151", "test,gfx1151;gfx906", "a test row names one family"),
        ("gfx94X;", "gfx94X,a,b,c,", ":2: this row has 14 values"),
        ("conclusion", "result", "the header lacks conclusion"),
    ],
)
def test_an_invalid_or_ambiguous_row_is_refused_with_its_line(old, new, message):
    with pytest.raises(BadInput) as error:
        read(PLAIN.replace(old, new))

    assert message in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "2026-08-19T14:04:00Z",
        "2026-08-19 14:04",
        "8/19/2026 2:04 PM",
        "19-Aug-26 14:04:00 UTC",
        "2026-08-19T16:04:00+02:00",
        "2026-08-19 16:04 UTC+02:00",
        "Aug 19, 2026 9:04 AM GMT-0500",
    ],
)
def test_times_are_utc_unless_they_name_a_zone(text):
    assert Dates([text]).read(text) == datetime(2026, 8, 19, 14, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    "dates",
    [
        ["3/8/2026", "14/8/2026"],
        ["8/3/2026", "8/14/2026"],
        ["03.08.2026"],
        ["2026-08-03", "14/8/2026"],
    ],
)
def test_the_other_dates_of_a_file_show_whether_the_day_is_first(dates):
    assert Dates(dates).read(dates[0]) == datetime(2026, 8, 3, tzinfo=UTC)


@pytest.mark.parametrize(
    "form", ["{}. {}. 2026", "Tue {}/{}/2026", "02:04 {}/{}/2026", "{} {} 2026", "{}-{}-26 2:04"]
)
def test_day_and_month_are_never_guessed_wherever_they_stand(form):
    value, later = form.format("04", "08"), form.format("14", "08")

    assert Dates([value, later]).read(value).date() == date(2026, 8, 4)
    with pytest.raises(ValueError, match="could be day first or month first"):
        Dates([value, later, "08/14/2026"]).read(value)


@pytest.mark.parametrize("value", ["Tue 2026-08-04", "02:04 2026/08/04", "20260804", "4 Aug 2026"])
def test_the_order_of_other_dates_does_not_change_a_clear_one(value):
    assert Dates([value, "14/08/2026"]).read(value).date() == date(2026, 8, 4)


@pytest.mark.parametrize("value", ["260804", "200804 02:04", "04/08/2026", "04, 08, 2026"])
def test_a_date_with_two_readings_is_refused(value):
    with pytest.raises(ValueError, match="could be day first"):
        Dates([value]).read(value)


@given(st.text("=+-@'\",;a1 ", min_size=1).map(str.strip).filter(bool))
def test_no_value_is_written_as_a_formula_and_each_reads_back(value):
    line = write_row(["x", value])

    assert next(csv.reader([line]))[1][0] not in "=+-@"
    assert list(read_rows(f"key,value\n{line}", "", ["key", "value"])) == [
        (2, {"key": "x", "value": value})
    ]
