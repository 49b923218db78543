"""Parsing of hand-typed numbers, and classification of the cells that are not numbers."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from sorbflow.exceptions import InputError

# A decimal mark below this share of a table's numerals is an outlier: `40,60` among decimal points is a list.
MIN_TABLE_MARK_SHARE = 0.05
# The share of its distinct cells that a column needs to use another decimal mark than its table.
MIN_COLUMN_MARK_SHARE = 0.2
TYPE_SAMPLE_ROWS = 5000

_NUMERAL = re.compile(r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED_THOUSANDS = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
_MISSING = re.compile(r"n\.?/?a\.?|nan|null|none|[-–—?.]+|missing|unknown", re.IGNORECASE)
# Spreadsheet programs translate their error values: `#DIV/0!`, `#¡VALOR!`, `#ДЕЛ/0!`, `#NV`, `Err:502`.
_ERROR = re.compile(r"#[¡¿]?[^\W\d][\w/]*[!?]|#N/?[ABDV]|#Н/Д|#{3,}|Err:\d{3}", re.IGNORECASE)
_BELOW_DETECTION = re.compile(
    r"[<≤].*|n\.? ?/?d\.?|b\.?d\.?l?\.?|b?lo[dq]|(not |un)detect(ed|able)|below .+|traces?", re.IGNORECASE
)
_ABOVE_RANGE = re.compile(r"[>≥].*")
# A value and its uncertainty, which may be followed by the letters of a significance test.
_UNCERTAIN_VALUE = re.compile(r"\(?(?P<value>[^±()]+?) ?(?:±|\+/?-) ?[.,]?\d[\d.,]*\)?(?P<suffix>.*)")
_SIGNIFICANCE_MARK = re.compile(r"[a-fA-F]{0,3}\**")
_PERCENT_UNIT = re.compile(r"%|pct|per ?cent", re.IGNORECASE)
DIMENSIONLESS_UNITS = ("", "fraction", "-", "1")
_DIGIT_GROUP_SEPARATOR = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
# Maps the full-width forms of an East Asian keyboard to ASCII, and deletes invisible characters.
_TRANSLATION: dict[int, int | None] = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TRANSLATION |= dict.fromkeys(map(ord, "\u200b\u200e\u200f\ufeff\u00ad"))


class Percentage(float):
    """The number that a workbook shows in a cell in percent format: 85.1 for `85.1%`."""

    @classmethod
    def from_fraction(cls, fraction: float) -> Self:
        """Return the percentage of the stored `fraction`, without the rounding error of the product."""
        return cls(f"{100 * fraction:.15g}")


@dataclass
class ParsedNumbers:
    """One column as numbers, indexed like its cells.

    Attributes:
        values: The numbers, with NaN where a cell is not one.
        unparsed: The text of the cells that are neither numbers nor missing values.
    """

    values: pd.Series
    unparsed: pd.Series


def clean_cell(cell: Any) -> str:
    """Return `cell` as text with normalised whitespace. A whole number loses its `.0`."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, Percentage):
        return f"{cell:.15g}%"
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).translate(_TRANSLATION).split())


def is_blank(cell: Any) -> bool:
    """Return whether `cell` is None or only whitespace."""
    return cell is None or (isinstance(cell, str) and not clean_cell(cell))


def is_missing(text: str) -> bool:
    """Return whether the cleaned `text` is empty, a missing-value marker such as `n/a`, or an error value."""
    return not text or _MISSING.fullmatch(text) is not None or is_error_value(text)


def is_error_value(text: str) -> bool:
    """Return whether the cleaned `text` is the error value of a formula, such as `#DIV/0!`."""
    return _ERROR.fullmatch(text) is not None


def is_below_detection(text: str) -> bool:
    """Return whether the cleaned `text` marks a value below a detection limit, as `<0.01` and `n.d.` do."""
    return _BELOW_DETECTION.fullmatch(text) is not None


def has_uncertainty(text: str) -> bool:
    """Return whether the cleaned `text` has the form `2.97 ± 0.09`."""
    return _UNCERTAIN_VALUE.fullmatch(text) is not None


def is_percent_column(header: str, unit: str) -> bool:
    """Return whether the column `header`, whose `unit` may be empty, is in percent."""
    return _PERCENT_UNIT.search(unit or header) is not None


def is_number(text: str) -> bool:
    """Return whether `text` is a number or a percentage."""
    return _extract_numeral(clean_cell(text), "%") is not None


def is_word(cell: Any, unit: str = "%") -> bool:
    """Return whether `cell` is text other than a number in `unit`, a censored value or a missing value."""
    if not isinstance(cell, str):
        return False
    text = clean_cell(cell)
    is_censored = is_below_detection(text) or _ABOVE_RANGE.fullmatch(text)
    return not (is_missing(text) or is_censored or _extract_numeral(text, unit))


def is_numeric_column(cells: pd.Series, unit: str) -> bool:
    """Return whether at least half of the filled `cells` are numbers, which may be followed by `unit`.

    A censored value counts as a number, unless the column has none: sieve fractions such as `<63` and `>63`
    are labels.
    """
    counts = cells.head(TYPE_SAMPLE_ROWS).value_counts()
    filled_counts = {cell: count for cell, count in counts.items() if not is_missing(clean_cell(cell))}
    if len(filled_counts) > 1 and not any(_extract_numeral(clean_cell(cell), unit) for cell in filled_counts):
        return False
    non_numeric_count = sum(
        count for cell, count in filled_counts.items() if is_word(cell, unit) or _is_other_type(cell)
    )
    return non_numeric_count <= sum(filled_counts.values()) / 2


def detect_decimal_marks(cells: Iterable[Any]) -> set[str]:
    """Return the decimal marks that the unambiguous numerals among `cells` use, except a rare outlier."""
    counts: Counter[str] = Counter()
    for cell in cells:
        numeral = _extract_numeral(clean_cell(cell), "%") if isinstance(cell, str) else None
        if numeral and not numeral.isdigit():
            marks = _find_valid_marks(numeral)
            if len(marks) == 1:
                counts[marks.pop()] += 1
    return {mark for mark, count in counts.items() if count > MIN_TABLE_MARK_SHARE * counts.total()}


def parse_numeric_column(
    cells: pd.Series, unit: str, decimal: str | None, table_marks: set[str], location: str
) -> ParsedNumbers:
    """Parse one column. An ambiguous `1,234` follows `decimal`, else its column, else `table_marks`.

    `85.1%` is 85.1 in a column in percent, 0.851 in a dimensionless one, and not a number in any other.

    Args:
        cells: The column, indexed by spreadsheet row.
        unit: The column's unit, which a cell may repeat after its number.
        decimal: The decimal mark that the user declared, if any.
        table_marks: The decimal marks that the whole table uses.
        location: The file and sheet, for error messages.

    Raises:
        InputError: Nothing determines the decimal mark of an ambiguous numeral.
    """
    codes, unique_cells = pd.factorize(cells, use_na_sentinel=False)
    values, unparsed, codes_by_mark, ambiguous = _parse_unambiguous_cells(unique_cells, unit)

    expected_marks = {decimal} if decimal else table_marks
    unexpected_marks = set(codes_by_mark) - expected_marks if expected_marks else set()
    for mark in unexpected_marks:
        if len(codes_by_mark[mark]) < MIN_COLUMN_MARK_SHARE * len(unique_cells):
            outliers = codes_by_mark.pop(mark)
            if not decimal:
                outliers += [code for code, numeral in ambiguous.items() if mark in numeral]
            for code in outliers:
                values[code] = np.nan
                unparsed[code] = clean_cell(unique_cells[code])
                ambiguous.pop(code, None)

    for code, numeral in ambiguous.items():
        decimal_mark = decimal or _infer_decimal_mark(numeral, set(codes_by_mark), table_marks)
        if decimal_mark is None:
            raise InputError(
                f"{location}, row {cells.index[codes == code][0]}, column {cells.name!r}: {numeral!r} is "
                f"{_parse_numeral(numeral, '.'):g} or {_parse_numeral(numeral, ','):g}, depending on the "
                "decimal mark. Add `decimal: ','` or `decimal: '.'` to the study, or pass --decimal."
            )
        values[code] = _parse_numeral(numeral, decimal_mark)

    is_infinite = np.isinf(values)
    unparsed[is_infinite] = "infinity"
    values[is_infinite] = np.nan
    numbers = pd.Series(values[codes], index=cells.index, name=cells.name)
    texts = pd.Series(unparsed[codes], index=cells.index)
    if not is_percent_column(str(cells.name), unit):
        # Factorisation equates a Percentage with the plain number, so each cell is inspected.
        is_percentage = np.fromiter(map(_is_percentage, cells.to_numpy()), dtype=bool)
        if unit.casefold() in DIMENSIONLESS_UNITS:
            numbers[is_percentage] /= 100
        elif is_percentage.any():
            numbers[is_percentage] = np.nan
            texts[is_percentage] = [clean_cell(cell) for cell in cells[is_percentage]]
    return ParsedNumbers(numbers, texts[texts != ""])


def _is_percentage(cell: Any) -> bool:
    return isinstance(cell, Percentage) or (isinstance(cell, str) and ("%" in cell or "％" in cell))


def _parse_unambiguous_cells(
    cells: pd.Index, unit: str
) -> tuple[np.ndarray, np.ndarray, dict[str, list[int]], dict[int, str]]:
    """Parse the `cells` whose value does not depend on a choice of decimal mark.

    Returns:
        The values; the text of the cells that are not numbers; for each decimal mark, the indices of the
        cells that require it; and the ambiguous numerals by index.
    """
    values = np.full(len(cells), np.nan)
    unparsed = np.full(len(cells), "", dtype=object)
    indices_by_mark = defaultdict(list)
    ambiguous = {}
    for index, cell in enumerate(cells):
        if isinstance(cell, Real) and not isinstance(cell, bool):
            values[index] = float(cell)
            continue
        text = clean_cell(cell)
        numeral = _extract_numeral(text, unit)
        marks = _find_valid_marks(numeral) if numeral else set()
        if not numeral or not marks:
            unparsed[index] = "" if is_missing(text) and not is_error_value(text) else text
        elif len(marks) == 1:
            mark = marks.pop()
            values[index] = _parse_numeral(numeral, mark)
            indices_by_mark[mark].append(index)
        elif "." in numeral or "," in numeral:
            ambiguous[index] = numeral
        else:
            values[index] = float(numeral)
    return values, unparsed, indices_by_mark, ambiguous


def _infer_decimal_mark(numeral: str, column_marks: set[str], table_marks: set[str]) -> str | None:
    """Return the decimal mark of an ambiguous `numeral`, or None if its context does not determine it."""
    if column_marks:
        return min(column_marks) if len(column_marks) == 1 else None
    if "." in numeral:
        # Decimal commas in other columns are too little evidence that this point separates thousands.
        return None if "," in table_marks else "."
    return min(table_marks) if len(table_marks) == 1 else None


def _is_other_type(cell: Any) -> bool:
    """Return whether `cell` is neither text nor a number: a boolean or a date, for example."""
    return isinstance(cell, bool) or not isinstance(cell, str | Real)


def _extract_numeral(text: str, unit: str) -> str | None:
    """Return the numeral in `text`, or None. An uncertainty, and `unit` or `%`, may follow it."""
    text = text.lstrip("'").replace("−", "-")
    if ("±" in text or "+" in text) and (match := _UNCERTAIN_VALUE.fullmatch(text)):
        if not _SIGNIFICANCE_MARK.fullmatch(_remove_unit(match["suffix"], unit)):
            return None
        text = match["value"]
    text = _remove_unit(text, unit)
    text = _DIGIT_GROUP_SEPARATOR.sub("", text)
    return text if _NUMERAL.fullmatch(text) else None


def _remove_unit(text: str, unit: str) -> str:
    return text.removesuffix(unit).removesuffix("%").strip()


def _find_valid_marks(numeral: str) -> set[str]:
    """Return the decimal marks under which `numeral` is well formed."""
    mantissa = re.split("[eE]", numeral)[0]
    marks = set()
    for mark, separator in ((".", ","), (",", ".")):
        integer_part, _, fraction = mantissa.partition(mark)
        is_valid_fraction = not fraction or fraction.isdigit()
        is_valid_integer = separator not in integer_part or _GROUPED_THOUSANDS[separator].fullmatch(
            integer_part
        )
        if is_valid_fraction and is_valid_integer:
            marks.add(mark)
    return marks


def _parse_numeral(numeral: str, decimal_mark: str) -> float:
    thousands_separator = "," if decimal_mark == "." else "."
    return float(numeral.replace(thousands_separator, "").replace(",", "."))
