"""Reads the text of a table's cell, as mlbuild's src/torch/table/cell.cpp, category.cpp and text.cpp do."""

import datetime
import math
import re
import unicodedata
from collections.abc import Sequence

SPACES = " \t\r\n\u00a0\u202f\u200b\ufeff"
CURRENCIES = tuple("$€£¥₹")
MISSING = {"", *"na n/a n.a. #n/a #na <na> nan -nan nat null none \\n ? - --".split()}  # noqa: SIM905
MONTHS = "january february march april may june july august september october november december"
SECONDS_PER_DAY = 86400

KEYBOARD_FORMS = {
    **str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---"),
    **{code: code - 0xFF01 + ord("!") for code in range(0xFF01, 0xFF5F)},
}
LOWER_CASE = {code: code + 32 for code in [*range(0x41, 0x5B), *range(0xC0, 0xDF)] if code != 0xD7}
SPACE_RUN = re.compile(f"[{SPACES}]+")
ACCENTED = re.compile("[aeiou][\u0300\u0302]|[aeiouy][\u0301\u0308]|[ano]\u0303|a\u030a|c\u0327")

PLAIN = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}(?:[, ']\d{3})+)(?:\.(\d*))?(e[-+]?\d+)?", re.ASCII)
WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,(\d*))?(e[-+]?\d+)?", re.ASCII)
DECIMAL = re.compile(r"(-?\d+)[.,](\d*?)0*", re.ASCII)
WRITTEN_DECIMAL = re.compile(r"(-?\d+)[.,](\d+)", re.ASCII)

YEAR_LEADS = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)", re.ASCII)
YEAR_ENDS = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(.*)", re.ASCII)
DAY_THEN_NAME = re.compile(r"(?P<day>\d\d?)[- ](?P<name>[A-Za-z]{3,9})[- ](\d{4})(.*)", re.ASCII)
NAME_THEN_DAY = re.compile(r"(?P<name>[A-Za-z]{3,9})\.? (?P<day>\d\d?),? (\d{4})(.*)", re.ASCII)
YEAR_THEN_MONTH = re.compile(r"([12]\d{3})[-/](\d\d)", re.ASCII)
NAME_THEN_YEAR = re.compile(r"([A-Za-z]{3,9})\.?[- ]([12]\d{3})", re.ASCII)
TIME = re.compile(
    r",?[T ](\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([AP]M)? ?(?:Z|UTC|GMT|([-+])(\d\d):?(\d\d)?)?",
    re.ASCII | re.IGNORECASE,
)


def trim(text: str) -> str:
    return text.strip(SPACES)


def plain_form(text: str) -> str:
    return SPACE_RUN.sub(" ", trim(text)).translate(KEYBOARD_FORMS)


def compose(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def lower_case(text: str) -> str:
    """Letter by letter, as utf8proc does it, with one sigma."""
    return text.replace("\u0130", "i").lower().replace("\u03c2", "\u03c3")


def fold(text: str) -> str:
    return lower_case(compose(plain_form(text)))


def fold_latin1(text: str) -> str:
    return ACCENTED.sub(lambda pair: compose(pair[0]), plain_form(text).translate(LOWER_CASE))


def name_key(name: str) -> str:
    return fold_latin1(name).replace(" ", "_")


def find_name(names: Sequence[str], name: str) -> str | None:
    for folding in fold_latin1, fold:
        key = folding(name).replace(" ", "_")
        for candidate in names:
            if folding(candidate).replace(" ", "_") == key:
                return candidate
    return None


def key_of_name(name: str, match_case: bool | None) -> str:
    """What a category of the model is compared by. With `match_case` unset, only Latin-1 has no case."""
    return lower_case(name) if match_case is False and len(name) > 1 else name


def number_as_written(text: str) -> str:
    decimal = WRITTEN_DECIMAL.fullmatch(text)
    if decimal is None or len(decimal[2]) == 3:
        return text
    return f"{decimal[1]}.{decimal[2]}" if decimal[2].strip("0") else decimal[1]


def category_name(cell: str, match_case: bool | None, match_spelling: bool) -> str:
    text = cell if match_case is None else compose(cell)
    key = plain_form(text) if match_case or len(text.encode()) == 1 else fold_latin1(text)
    if match_spelling:
        return number_as_written(key)
    while len(key.encode()) > 2 and key.endswith("."):
        key = key[:-1]
    if decimal := DECIMAL.fullmatch(key):
        return f"{decimal[1]}.{decimal[2]}" if decimal[2] else decimal[1]
    return key


def spells_missing(cell: str) -> bool:
    return len(cell.encode()) <= 4 and fold(cell) in MISSING


def parse_plain(text: str) -> float | None:
    return float(text) if PLAIN.fullmatch(text) and math.isfinite(float(text)) else None


class Affixes:
    """Text from whose ends signs are taken, one at a time."""

    def __init__(self, text: str) -> None:
        self.text = text

    def strip_prefix(self, *signs: str) -> bool:
        found = self.text.startswith(signs)
        if found:
            self.text = trim(self.text[1:])
        return found

    def strip_suffix(self, *signs: str) -> bool:
        found = self.text.endswith(signs)
        if found:
            self.text = trim(self.text[:-1])
        return found


def parse_number(cell: str, decimal_comma: bool) -> float | None:
    value = parse_plain(cell)
    if value is not None:
        if not decimal_comma or "." not in cell:
            return value
        may_group_thousands = len(cell) - cell.index(".") == len(".000")
        if not may_group_thousands:
            return None

    rest = Affixes(fold(cell))
    rest.strip_prefix("'")
    in_brackets = rest.text.startswith("(") and rest.strip_suffix(")") and rest.strip_prefix("(")
    negative = in_brackets or rest.strip_prefix("-")
    rest.strip_prefix("+")
    if not rest.strip_prefix(*CURRENCIES):
        rest.strip_suffix(*CURRENCIES)
    negative = negative or rest.strip_prefix("-") or rest.strip_suffix("-")
    percent = "e-2" if rest.strip_suffix("%") else ""

    digits = (WITH_COMMA if decimal_comma else WITH_POINT).fullmatch(rest.text)
    if digits is None:
        return None
    whole, fraction, exponent = digits.groups("")
    value = parse_plain(re.sub("[^0-9]", "", whole) + "." + fraction + exponent + percent)
    return -value if value is not None and negative else value


def month_number(name: str) -> int:
    months = enumerate(MONTHS.split(), 1)
    return next((number for number, month in months if month.startswith(name.lower())), 0)


def parse_time(text: str) -> float | None:
    """Seconds since midnight in UTC, for what follows a date."""
    time = TIME.fullmatch(text)
    if time is None:
        return None
    hour, minute, second, half, zone_sign, zone_hour, zone_minute = time.groups("")
    hours = int(hour) % 12 + (12 if half.lower() == "pm" else 0) if half else int(hour)
    zone = int(zone_hour or 0) * 60 + int(zone_minute or 0)
    minutes = hours * 60 + int(minute) - (-zone if zone_sign == "-" else zone)
    return minutes * 60 + float(second or 0)


def days_since_1970(year: int, month: int, day: int) -> int | None:
    try:
        return (datetime.date(year, month, day) - datetime.date(1970, 1, 1)).days
    except ValueError:
        return None


def parse_month(cell: str) -> float | None:
    if found := NAME_THEN_YEAR.fullmatch(cell):
        return days_since_1970(int(found[2]), month_number(found[1]), 1)
    if found := YEAR_THEN_MONTH.fullmatch(cell):
        return days_since_1970(int(found[1]), int(found[2]), 1)
    return None


def parse_date(cell: str, day_first: bool) -> float | None:
    """Days since 1970."""
    if found := DAY_THEN_NAME.fullmatch(cell) or NAME_THEN_DAY.fullmatch(cell):
        year, month, day = int(found[3]), month_number(found["name"]), int(found["day"])
    elif found := YEAR_ENDS.fullmatch(cell):
        year, month, day = int(found[3]), int(found[1]), int(found[2])
        if day_first:
            month, day = day, month
    elif found := YEAR_LEADS.fullmatch(cell):
        year, month, day = int(found[1]), int(found[2]), int(found[3])
    else:
        return parse_month(cell)
    days = days_since_1970(year, month, day)
    if days is None:
        return None
    seconds = parse_time(found[4]) if found[4] else 0.0
    return None if seconds is None else (days * SECONDS_PER_DAY + seconds) / SECONDS_PER_DAY
