"""Writers of CSV files and workbooks in which a user's text never becomes a formula."""

from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd

from sorbflow.io.numbers import is_word
from sorbflow.utils.filesystem import write_text
from sorbflow.utils.text import make_unique_slugs

FORMULA_PREFIXES = ("=", "+", "-", "@")
BYTE_ORDER_MARK = "\ufeff"
MAX_SHEET_NAME_LENGTH = 31


def format_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV text without its index. Text that starts like a formula is escaped."""
    escaped = table.apply(_escape_column) if len(table) else table
    return escaped.rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path` atomically, as `format_csv` formats it."""
    text = format_csv(table)
    # Without a byte order mark, Excel reads UTF-8 as the system's code page.
    write_text(path, text if text.isascii() else BYTE_ORDER_MARK + text)


def encode_workbook(tables: dict[str, pd.DataFrame]) -> bytes:
    """Return an Excel workbook with a numbered sheet for each title in `tables`."""
    buffer = BytesIO()
    engine_kwargs = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with pd.ExcelWriter(buffer, engine="xlsxwriter", engine_kwargs=engine_kwargs) as writer:
        for number, (title, slug) in enumerate(make_unique_slugs(tables).items(), start=1):
            sheet_name = f"{number} {slug}"[:MAX_SHEET_NAME_LENGTH]
            tables[title].to_excel(writer, sheet_name=sheet_name, index=False, freeze_panes=(1, 0))
            writer.sheets[sheet_name].autofit()
    return buffer.getvalue()


def _escape_column(column: pd.Series) -> pd.Series:
    is_numeric = column.dtype.kind in "fiub"
    return column if is_numeric else column.astype(object).map(_escape_formula)


def _escape_formula(cell: Any) -> Any:
    """Prefix an apostrophe to a `cell` that a spreadsheet program would evaluate as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_PREFIXES) and is_word(cell):
        return f"'{cell}"
    return cell
