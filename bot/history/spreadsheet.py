"""Reads CSV as spreadsheets save it, and writes CSV that they can open safely.

A value that a spreadsheet has lost or made ambiguous is refused: a rounded run id, a zone such as
EST, or 03/04/2026 when no other date shows whether the day comes first.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal, InvalidOperation
from typing import Any

from dateutil.parser import parse, parserinfo

from bot.errors import BadInput
from bot.files import fold
from bot.words import count

Row = tuple[int, dict[str, str]]
"""A CSV row: its line number, and its values by column name."""

MAX_LINES = 500_000
MAX_LINE = 1_000_000

_HEADER_WITHIN = 30
_MAX_DATE = 100
_FORMULA = re.compile(r"\s*[=+@'\uff1d\uff0b\uff0d\uff20-]|[\t\r\n]")
_THOUSANDS = re.compile(r"\d{1,3}([,.'\u2019\s])\d{3}(\1\d{3})*(?=$|[.,]0+$)")
_CLOCK = re.compile(r"\d\d?:[\d:.]+")
_YEAR_FIRST = re.compile(r"\D*\d{4}(?!\d\d\b)")
_DAY_AND_MONTH = re.compile(r"\D*(\d\d?) ?([/. -]) ?(\d\d?)[/. -]")
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


def write_row(values: Iterable[str]) -> str:
    """Format one CSV line. A value that looks like a formula gets a leading apostrophe."""
    line = io.StringIO()
    csv.writer(line).writerow(f"'{value}" if _FORMULA.match(value) else value for value in values)
    return line.getvalue().removesuffix("\r\n")


def read_rows(
    text: str, name: str, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[Row]:
    """Yield the rows below the header, skipping comments, empty rows and repeated headers."""
    if text.count("\n") > MAX_LINES:
        raise BadInput(f"{name} has more than the limit of {MAX_LINES:,} lines. Split it by date.")
    lines = text.removeprefix("\ufeff").split("\n")
    if long := next((n for n, line in enumerate(lines, 1) if len(line) > MAX_LINE), None):
        raise BadInput(f"{name}:{long}: this line passes the limit of {MAX_LINE:,} characters.")
    start, delimiter, columns = _header(lines, name, required)
    wanted = {title: at for at, title in enumerate(columns) if title in (*required, *optional)}
    body = (f"{fold(line)}\n" for line in lines[start + 1 :])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    width = max(index for index, column in enumerate(columns) if column in required) + 1
    try:
        for cells in reader:
            line = start + 1 + reader.line_num
            values = [cell.strip() for cell in cells]
            if not any(values) or values[0].startswith("#"):
                continue
            if len(values) < width or any(values[len(columns) :]):
                raise BadInput(
                    f"{name}:{line}: this row has {count(len(values), 'value')}, and the header "
                    f"{len(columns)}. Fix or delete it, and quote values that hold {delimiter!r}."
                )
            if _column(values[width - 1]) != columns[width - 1]:
                row = {key: _unescape(values[i]) for key, i in wanted.items() if i < len(values)}
                yield line, row
    except csv.Error as error:
        line = start + 1 + reader.line_num
        raise BadInput(f"{name}:{line}: not CSV: {error}. Look for an open quote.") from None


def _unescape(value: str) -> str:
    """Undo the two ways of forcing a spreadsheet cell to be text: `="X"` and `'X`."""
    return value[2:-1] if value[:2] == '="' and value[-1] == '"' else value.removeprefix("'")


def _column(title: str) -> str:
    return re.sub(r"[\s_-]+", "_", title.strip().lower())


def _header(lines: list[str], name: str, required: Sequence[str]) -> tuple[int, str, list[str]]:
    missing = list(required)
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        head = fold(line[:10_000])[:10_000]
        for delimiter in ",;\t|":
            titles = next(csv.reader([head], delimiter=delimiter, skipinitialspace=True))
            columns = [_column(title) for title in titles]
            missing = min(missing, [key for key in required if key not in columns], key=len)
            if twice := not missing and [key for key in required if columns.count(key) > 1]:
                raise BadInput(f"{name}:{index + 1}: column {twice[0]} is there twice. Keep one.")
            if not missing:
                return index, delimiter, columns
    raise BadInput(
        f"{name}: the header lacks {', '.join(missing)}. Use the columns of `wheelgate history "
        "--csv`."
    )


def whole_number(value: str) -> int:
    """Parse an integer as a spreadsheet may write it, such as 4,711 or 4.711E+3.

    Raises ValueError with a phrase such as "is not a whole number", for the caller to complete.
    """
    if grouped := _THOUSANDS.match(value):
        value = grouped[0].replace(grouped[1], "")
    try:
        number = Decimal(value.replace(",", "."))
        is_whole = 0 <= number < 10**18 and number == int(number)
    except InvalidOperation:
        is_whole = False
    if not is_whole:
        raise ValueError("is not a whole number")
    if int(number.as_tuple().exponent) > 0:
        raise ValueError("has lost digits. Format the column as text, and fill it in again")
    return int(number)


class _WholeDates(parserinfo):
    """Parser settings that keep dateutil from guessing. The input must be in lower case.

    By default dateutil fills in missing parts of a date, ignores a zone such as EST, and reads
    UTC+2 as UTC-2.
    """

    JUMP = [*parserinfo.JUMP, "utc", "gmt"]
    UTCZONE = ["z"]

    def validate(self, res: Any) -> bool:
        return None not in (res.year, res.month, res.day) and super().validate(res)


class Dates:
    """Parses one file's dates, inferring from all of them whether the day or the month is first."""

    def __init__(self, values: Iterable[str]) -> None:
        dates = {_CLOCK.sub("", value[:_MAX_DATE]) for value in values}
        found = list(filter(None, map(_DAY_AND_MONTH.match, dates)))
        self._day_first = any(int(match[1]) > 12 or match[2] == "." for match in found)
        self._is_ambiguous = self._day_first == any(int(match[3]) > 12 for match in found)
        self._settings = _WholeDates()
        self._read: dict[str, datetime] = {}

    def read(self, value: str) -> datetime:
        """Parse a date or time, as UTC unless it names a zone.

        Raises ValueError with a phrase such as "is not a date", for the caller to complete.
        """
        if value not in self._read:
            self._read[value] = self._parse(value)
        return self._read[value]

    def _parse(self, value: str) -> datetime:
        if re.fullmatch(r"[4-9]\d{4}([.,]\d+)?", value):  # A spreadsheet's count of days.
            return _DAY_ZERO + timedelta(seconds=round(float(value.replace(",", ".")) * 86400))
        date = _CLOCK.sub("", value[:_MAX_DATE])
        if _YEAR_FIRST.match(date):
            return self._in_order(value, day_first=False)
        moment = self._in_order(value, day_first=self._day_first)
        is_settled = not self._is_ambiguous and _DAY_AND_MONTH.match(date)
        if re.match(r"\D*\d{6}", date):
            raise ValueError("could be day first or year first. Write dates like 2026-08-14")
        if not is_settled and moment != self._in_order(value, day_first=not self._day_first):
            raise ValueError("could be day first or month first. Write dates like 2026-08-14")
        return moment

    def _in_order(self, value: str, *, day_first: bool) -> datetime:
        with suppress(ValueError, ArithmeticError):
            if len(value) <= _MAX_DATE:
                moment = parse(value.lower(), self._settings, dayfirst=day_first, default=_DAY_ZERO)
                if 2000 <= moment.year < 3000:
                    return moment.astimezone(timezone(moment.utcoffset() or timedelta()))
        raise ValueError("is not a date. Write it like 2026-08-14 or 2026-08-14T02:04:36Z")
