"""CSV as spreadsheets save it, and as they can safely open it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from bot.errors import BadInput
from bot.files import fold
from bot.words import count

Row = tuple[int, dict[str, str]]
"""A line's number, and its values by column."""

MAX_LINES = 500_000
MAX_LINE = 1_000_000

_HEADER_WITHIN = 30
_MAX_DATE = 100
_FORMULA = re.compile(r"\s*[=+@'\uff1d\uff0b\uff0d\uff20-]|[\t\r\n]")
_GROUPED = re.compile(r"\d{1,3}([,.'\u2019\s])\d{3}(\1\d{3})*(?=$|[.,]0+$)")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d\d)\b")
_CLOCK = re.compile(r"[T,\s]+(\d\d?):(\d\d(?::\d\d(?:[.,]\d+)?)?)\s*([AP]M)?\s*(.*)", re.I)
_DATE_FORMATS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%d %B %Y", "%B %d %Y")
_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


def write_row(values: Iterable[str]) -> str:
    """One line. An apostrophe keeps a value from being taken for a formula."""
    line = io.StringIO()
    csv.writer(line).writerow(f"'{each}" if _FORMULA.match(each) else each for each in values)
    return line.getvalue().removesuffix("\r\n")


def read_rows(
    text: str, name: str, required: Sequence[str], optional: Sequence[str] = ()
) -> Iterator[Row]:
    """The rows below the header. Titles, comments, empty rows and repeated headers are left out."""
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
                    f"{len(columns)}. Mend or delete it, and quote values that hold {delimiter!r}."
                )
            if _column(values[width - 1]) != columns[width - 1]:
                yield (
                    line,
                    {k: _unguarded(values[at]) for k, at in wanted.items() if at < len(values)},
                )
    except csv.Error as error:
        line = start + 1 + reader.line_num
        raise BadInput(f"{name}:{line}: not CSV: {error}. Look for an open quote.") from None


def _unguarded(value: str) -> str:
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
            missing = min(missing, [each for each in required if each not in columns], key=len)
            if twice := not missing and [each for each in required if columns.count(each) > 1]:
                raise BadInput(f"{name}:{index + 1}: column {twice[0]} is there twice. Keep one.")
            if not missing:
                return index, delimiter, columns
    raise BadInput(
        f"{name}: the header lacks {', '.join(missing)}. Use the columns of `wheelgate history "
        "--csv`."
    )


def whole_number(value: str) -> int:
    """Parse a spreadsheet's integer. Raises ValueError with the end of a sentence about it."""
    if grouped := _GROUPED.match(value):
        value = value[: grouped.end()].replace(grouped[1], "")
    if re.fullmatch(r"\d([.,]\d{1,20})?[Ee]\+?\d\d?", value):
        number = Decimal(value.replace(",", "."))
        if int(number.as_tuple().exponent) > 0:
            raise ValueError("has lost digits. Format the column as text, and fill it in again")
        value = f"{number:f}"
    if not (found := re.fullmatch(r"(\d{1,18})([.,]0+)?", value)):
        raise ValueError("is not a whole number")
    return int(found[1])


class Dates:
    """The dates of one file. Whether day or month comes first is told from all of them."""

    def __init__(self, values: Iterable[str]) -> None:
        found = [each for value in set(values) if (each := _NUMERIC_DATE.match(value))]
        day_first = any(int(each[1]) > 12 or each[2] == "." for each in found)
        month_first = any(int(each[3]) > 12 for each in found)
        self._day_first = None if day_first == month_first else day_first
        self._read: dict[str, datetime] = {}

    def read(self, value: str) -> datetime:
        """Parse a time, as UTC unless it names a zone. Raises ValueError as `whole_number` does."""
        if value not in self._read:
            moment = self._parse(value)
            if not 2000 <= moment.year < 3000:
                raise ValueError("is not a date of this age. Write it like 2026-08-14")
            self._read[value] = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return self._read[value]

    def _parse(self, value: str) -> datetime:
        if len(value) > _MAX_DATE:
            raise ValueError("is not a date. Write it like 2026-08-14")
        if re.fullmatch(r"\d{5}([.,]\d+)?", value):
            return _DAY_ZERO + timedelta(seconds=round(float(value.replace(",", ".")) * 86400))
        clock = _CLOCK.search(value)
        day = self._day(value[: clock.start()] if clock else value)
        if clock is None:
            return day
        hour, half = int(clock[1]), (clock[3] or "").upper()
        hour = hour % 12 + 12 * (half == "PM") if half else hour
        zone = re.sub("^(UTC|GMT|Z)", "", clock[4].upper())
        try:
            return datetime.fromisoformat(f"{day.date()}T{hour:02}:{clock[2]}{zone}")
        except ValueError:
            raise ValueError("is not a time. Write it like 2026-08-14T02:04:36Z") from None

    def _day(self, text: str) -> datetime:
        formats: Sequence[str] = _DATE_FORMATS
        if found := _NUMERIC_DATE.fullmatch(text):
            if self._day_first is None and int(found[1]) != int(found[3]):
                raise ValueError("could be day first or month first. Write dates like 2026-08-14")
            order = "%d %m" if self._day_first else "%m %d"
            formats = [f"{order} %Y" if len(found[4]) == 4 else f"{order} %y"]
        for pattern in formats:
            try:
                return datetime.strptime(re.sub(r"[\s,/.-]+", " ", text), pattern).replace(
                    tzinfo=UTC
                )
            except ValueError:
                continue
        raise ValueError("is not a date. Write it like 2026-08-14")
