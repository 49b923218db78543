"""Cells, rows and blocks of a laboratory's table are read as the researcher means them, or are reported."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P
from support import C0, DOSE, TIME, E, Q

import sorbflow
from sorbflow.config.study import Layout
from sorbflow.exceptions import InputError
from sorbflow.io.tables import read_table

CE = "Ce (mg/L)"
ROLES = {"c0": C0, "ce": CE, "dose": "2 g/L"}
SORBENT_ROLES = ROLES | {"sorbent": "sorbent"}
SORBENT_HEADER = f"sorbent,{C0},{CE}"
ISOTHERM_STUDY = {"roles": {"ce": CE}, "targets": {Q: {"quantity": "uptake"}}}
CALC_NAMESPACE = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"


def check_file(path, **study):
    return sorbflow.check({"data": str(path)} | study)


def check_csv(header, rows, **study):
    """Check a CSV file whose `rows` are separated by ` / `."""
    Path("data.csv").write_text("\n".join([header, *rows.split(" / ")]) + "\n", encoding="utf-8")
    return check_file("data.csv", **study)


def get_reported_rows(dataset, text):
    return [row for finding in dataset.findings if text in finding.message for row in finding.rows]


def write_xlsx(rows, number_formats=None, **extra_cells):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for reference, number_format in (number_formats or {}).items():
        workbook.active[reference].number_format = number_format
    for reference, value in extra_cells.items():
        workbook.active[reference] = value
    workbook.save("data.xlsx")
    return Path("data.xlsx")


def make_ods_cell(value, **attributes):
    if isinstance(value, str):
        cell = TableCell(valuetype="string", **attributes)
    else:
        cell = TableCell(value=value, **{"valuetype": "float"} | attributes)
    cell.addElement(P(text=str(value)))
    return cell


def write_ods(rows):
    table = Table(name="data")
    for cells in rows:
        row = TableRow()
        for cell in cells:
            row.addElement(make_ods_cell(cell) if isinstance(cell, str | int | float) else cell)
        table.addElement(row)
    document = OpenDocumentSpreadsheet()
    document.spreadsheet.addElement(table)
    document.save("data.ods")
    return Path("data.ods")


@pytest.mark.parametrize(("unit", "expected"), [("%", [85.1, 7, 40]), ("fraction", [0.851, 0.07, 0.4])])
def test_percent_format_is_read_in_the_unit_of_its_column(unit, expected):
    path = write_xlsx([[C0, E], [10, 0.851], [20, 0.07], [40, "40%"]], {"B2": "0.0%", "B3": "0%"})
    dataset = check_file(path, roles={"c0": C0}, targets={E: {"quantity": "removal"}}, units={E: unit})
    assert dataset.table[E].tolist() == pytest.approx(expected)


def test_literal_percent_sign_does_not_scale_and_percentage_is_no_concentration():
    formats = {"A2": '0.0"%"', "A3": r"0.0\%", "A4": "0.00%", "B4": "0%"}
    raw_table = read_table(write_xlsx([[E, C0], [85.1, 50], [60, 50], [0.3, 0.5]], formats), Layout())
    assert raw_table.parse_numbers(E).values.tolist() == [85.1, 60, 30]
    assert raw_table.parse_numbers(C0).unparsed.to_dict() == {4: "50%"}


def test_ods_has_merged_percent_and_error_cells():
    error_cell = TableCell(valuetype="string", stringvalue="")
    error_cell.setAttrNS(CALC_NAMESPACE, "value-type", "error")
    error_cell.addElement(P(text="#DIV/0!"))
    rows = [
        [C0, TIME, E],
        [make_ods_cell(50, numberrowsspanned=2), 5, make_ods_cell(0.25, valuetype="percentage")],
        [CoveredTableCell(), 10, 40],
        [error_cell, 5, 20],
        [make_ods_cell(10, numbercolumnsrepeated=2), make_ods_cell(0.9, valuetype="percentage")],
    ]
    dataset = check_file(
        write_ods(rows), roles={"c0": C0, "time": TIME}, targets={E: {"quantity": "removal"}}
    )
    assert dataset.table[[C0, TIME, E]].to_numpy().tolist() == [[50, 5, 25], [50, 10, 40], [10, 10, 90]]
    assert get_reported_rows(dataset, "#DIV/0!") == [4]


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_error_cells_are_named_and_their_rows_left_out(suffix):
    rows = [["sorbent", C0, CE], ["a", 10, 1], ["a", "#DIV/0!", 3], ["#REF!", 40, 9], ["a", 80, 30]]
    write_xlsx(rows)
    pd.DataFrame(rows).to_csv("data.csv", index=False, header=False)
    dataset = check_file(f"data.{suffix}", roles=SORBENT_ROLES)
    assert dataset.table[C0].tolist() == [10, 80]
    assert get_reported_rows(dataset, "error value of a formula ('#DIV/0!')") == [3]
    assert get_reported_rows(dataset, "error value of a formula ('#REF!')") == [4]


def test_value_before_uncertainty_is_used():
    rows = "1,2.97 ± 0.09 / 3,7.7±0.2b / 8,15.4 +/- 0.5 mg/g / 20,(24.3 ± 0.7) / 50,3.2 ± 0.1 x10"
    dataset = check_csv(f"{CE},{Q}", rows, **ISOTHERM_STUDY)
    assert dataset.table[Q].tolist() == [2.97, 7.7, 15.4, 24.3]
    assert get_reported_rows(dataset, "not a measured number") == [6]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("Ce(mg/L)    q(mg/g)", "1     3.5 / 20   24.25"),
        (f"{CE} {Q}", "1 3.5 / 20 24.25"),
        (f"{CE} {Q}", "1 3,5 / 20 24,25"),
        (f"  sorbent name  {CE}  {Q}", "  rice husk  1  3.5 /   rice husk  20  24.25"),
    ],
)
def test_space_separated_file_is_read(header, rows):
    dataset = check_csv(header, rows, **ISOTHERM_STUDY)
    assert dataset.table.iloc[:, 1:3].to_numpy().tolist() == [[1, 3.5], [20, 24.25]]


def test_empty_cell_in_space_separated_file_is_rejected():
    with pytest.raises(InputError, match="row 3 has 2 cells under 3 headers"):
        check_csv(f"{CE} {Q} pH", "1 3.5 5 / 24.25 5 / 40 30 5", **ISOTHERM_STUDY)


def test_row_without_mass_balance_input_is_left_out():
    rows = "10,2,1 / ,2,3 / 40,n/a,9 / 80,2,30 / 120,2,60"
    dataset = check_csv(f"{C0},{DOSE},{CE}", rows, roles=ROLES | {"dose": DOSE})
    assert dataset.table[Q].tolist() == [4.5, 25, 30]
    assert get_reported_rows(dataset, "never imputed") == [3, 4]


def test_row_without_metal_is_left_out_if_a_unit_is_molar():
    roles = ROLES | {"c0": "c0 (mM)", "metal": "metal"}
    dataset = check_csv(f"metal,c0 (mM),{CE}", "Pb,1,7.2 / Pb,2,14.4 / ,3,50 / Pb,4,28.8", roles=roles)
    assert dataset.table[Q].tolist() == pytest.approx([100, 200, 400])
    assert get_reported_rows(dataset, "never imputed") == [4]


def test_blanks_padding_and_censored_values_are_named():
    rows = "0,2,0.02 / 40,0,39.6 / 1,2,<0.05 / 2,2,BDL / 10,2,1 / 20,2,4 / 0,0,0"
    dataset = check_csv(f"{C0},{DOSE},{CE}", rows, roles=ROLES | {"dose": DOSE})
    assert get_reported_rows(dataset, "a blank") == [2, 3]
    assert get_reported_rows(dataset, "below the detection limit") == [4, 5]
    assert get_reported_rows(dataset, "padding") == [8]
    assert dataset.table[Q].tolist() == [4.5, 8]


def test_origin_of_curve_is_not_padding():
    dataset = check_csv(f"{CE},{Q}", "0,0 / 1,3 / 5,9 / 0,0 / 0,0", **ISOTHERM_STUDY)
    assert dataset.table[Q].tolist() == [0, 3, 9]


@pytest.mark.parametrize("label", ["SD", "Total", "Mean"])
@pytest.mark.parametrize(
    "rows",
    [
        "a,10,2.7 / a,20,6.4 / {0},10,4.6 / {0},20,10.7",
        "a,10,2.7 / ,20,6.4 / {0},15,5.6 / ,25,10.7",
        "a,50,12.5 / b,50,31.2 / {0},50,8.4",
    ],
)
def test_sorbent_named_like_a_statistic_is_kept(label, rows):
    dataset = check_csv(SORBENT_HEADER, rows.format(label), roles=SORBENT_ROLES)
    assert len(dataset.table) == dataset.rows_read
    assert dataset.table["sorbent"].iloc[-1] == label


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,50,12 / b,50,14 / c,50,19 / Mean,50,15 / SD,50,3.61", [5, 6]),
        ("a,10,2 / a,20,6 / Total,,9 / b,10,1 / b,20,3", [4]),
        ("a,10,2 / a,20,6 / b,10,1 / b,20,3 / Average,17,5", [6]),
        (
            "a,10,2 / a,10,3 / Mean,10,2.5 / a,20,6 / a,20,8 / Mean,20,7 / a,40,9 / a,40,10 / Mean,40,9.5",
            [4, 7, 10],
        ),
        ("SD,10,2 / SD,20,6 / b,10,1 / b,20,3 / Mean,15,3 / SD,5.8,2.2", [6, 7]),
        ("a,10,2 / ,20,6 / Mean,15,4 / b,10,1 / ,20,3 / Mean,15,2", [4, 7]),
    ],
)
def test_summary_rows_are_left_out(rows, expected):
    dataset = check_csv(SORBENT_HEADER, rows, roles=SORBENT_ROLES)
    assert get_reported_rows(dataset, "a total or a mean") == expected
    assert len(dataset.table) == dataset.rows_read - len(expected)


@pytest.mark.parametrize(
    "rows",
    [
        "peel,10,2 / ,20,6 / husk,10,1 / ,20,3 / measured in May,,",
        "peel,, / ,10,2 / ,20,6 / husk,, / ,10,1 / ,20,3",
        "peel,10,2 / 〃,20,6 / husk,10,1 / husk,20,3",
    ],
)
def test_label_written_once_belongs_to_its_block(rows):
    dataset = check_csv(SORBENT_HEADER, rows, roles=SORBENT_ROLES)
    assert dataset.table["sorbent"].tolist() == ["peel", "peel", "husk", "husk"]
    assert get_reported_rows(dataset, "filled down")[0] == 3


def test_conditions_written_once_belong_to_their_blocks():
    rows = "2,50,5,40 / ,,10,30 / ,,20,24 / ,100,5,90 / ,,10,70 / ,,20,60"
    dataset = check_csv(f"{DOSE},{C0},{TIME},{CE}", rows, roles=ROLES | {"time": TIME, "dose": DOSE})
    assert dataset.table[Q].tolist() == [5, 10, 13, 5, 15, 20]
    assert get_reported_rows(dataset, "4 empty cells filled down") == [3, 4, 6, 7]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (",10,2 / peel,20,6 / ,40,9 / ,10,1 / husk,20,3 / ,40,7", "row 2: .*no value is written above"),
        ("peel,10,2 / ,20,6 / ,10,3 / ,20,7 / husk,10,1 / ,20,3", "row 4, 5: .*repeat the conditions"),
        ("peel,10,2 / peel,,6 / peel,,9", "row 3, 4: .*every row the same conditions"),
        ("peel,10,2 / peel,20,6 / husk,10,1 / ,20,3 / ,40,7", "row 5, 6: .*Write the value in every row"),
    ],
)
def test_ambiguous_block_is_rejected(rows, message):
    with pytest.raises(InputError, match=message):
        check_csv(SORBENT_HEADER, rows, roles=SORBENT_ROLES)


def test_property_is_not_filled_into_another_sorbent():
    header = f"{SORBENT_HEADER},area"
    rows = "a,10,2,300 / a,20,6, / b,10,1,{} / b,20,3,"
    with pytest.raises(InputError, match=r"row 4, 5: .*another 'sorbent'"):
        check_csv(header, rows.format(""), roles=SORBENT_ROLES, features=["area"])
    dataset = check_csv(header, rows.format("n/a"), roles=SORBENT_ROLES, features=["area"])
    np.testing.assert_array_equal(dataset.table["area"], [300, 300, np.nan, np.nan])


@pytest.mark.parametrize(("encoding", "name"), [("cp1251", "Лузга"), ("gbk", "稻壳生物炭")])
def test_assumed_code_page_is_reported_and_can_be_declared(encoding, name):
    Path("data.csv").write_bytes(f"{SORBENT_HEADER},{name}\n{name},10,2,1\n{name},20,6,2\n".encode(encoding))
    garbled_name = name.encode(encoding).decode("cp1252")
    note = f"windows-1252 was assumed. It gives the text {garbled_name!r}. If that is wrong"
    assert note in "".join(map(str, check_file("data.csv", roles=SORBENT_ROLES).findings))
    with pytest.raises(InputError, match=r"(?s)has no column.*windows-1252.*`encoding"):
        check_file("data.csv", roles=SORBENT_ROLES, features=[name])
    dataset = check_file("data.csv", roles=SORBENT_ROLES, features=[name], encoding=encoding)
    assert dataset.table["sorbent"].tolist() == [name, name]


@pytest.mark.parametrize(
    ("actual", "declared", "message"),
    [
        ("cp1252", "utf-8", "line 2: byte 0xE9 is not valid in utf-8"),
        ("utf-8-sig", "cp1251", "byte order mark"),
    ],
)
def test_wrong_encoding_is_rejected(actual, declared, message):
    Path("data.csv").write_bytes(f"{SORBENT_HEADER}\ncafé,10,2\n".encode(actual))
    with pytest.raises(InputError, match=message):
        check_file("data.csv", roles=SORBENT_ROLES, encoding=declared)


@pytest.mark.parametrize("reference", ["CW400001", "IV1048576", "XFD1", "A1048576"])
def test_far_stray_cell_is_named(reference):
    path = write_xlsx([[C0, CE], [10, 2], [20, 6]], **{reference: "x"})
    with pytest.raises(InputError, match=f"cell {reference} is far outside the table"):
        check_file(path, roles=ROLES)


def test_near_stray_cell_and_far_formatted_cell_change_no_value():
    path = write_xlsx([[C0, CE], [10, 2], [20, 6]], {"IV1048576": "0%"}, Z900="x")
    assert check_file(path, roles=ROLES).table[Q].tolist() == [4, 7]


def test_too_many_columns_are_rejected_at_the_header():
    header = [f"x{index}" for index in range(1001)]
    with pytest.raises(InputError, match="row 1, exceeds the limit"):
        check_csv(",".join(header), "1,2", roles=ROLES)
    for path in (write_xlsx([header, [1, 2]]), write_ods([header, [1, 2]])):
        with pytest.raises(InputError, match="exceeds the limit"):
            check_file(path, roles=ROLES)


def test_second_block_under_another_header_stops_instead_of_joining_the_first():
    Path("blocks.csv").write_text(
        "C0 (mg/L),Ce (mg/L)\n50,1\n100,3\n150,7\n\nt (min),Ct (mg/L)\n20,8\n30,3\n", encoding="utf-8"
    )
    study = {"data": "blocks.csv", "roles": {"c0": "C0 (mg/L)", "ce": "Ce (mg/L)", "dose": "2 g/L"}}
    with pytest.raises(InputError, match=r"row 6: 't \(min\)' heads another block.*`range`"):
        sorbflow.check(study)
    assert sorbflow.check(study | {"range": "A1:B4"}).table["C0 (mg/L)"].tolist() == [50, 100, 150]


@pytest.mark.parametrize(
    "sizes", [("<0.5 mm", "0.5-1 mm", ">1 mm"), ("<63", ">63"), ("<63 µm", "<125 µm", "<250 µm")]
)
def test_sieve_fractions_are_labels_and_separate_the_experiments(sizes):
    rows = [f"{size},{c0},{c0 / (index + 3)}" for index, size in enumerate(sizes) for c0 in (10, 20, 40)]
    dataset = check_csv(
        f"size,{C0},{CE}",
        " / ".join(rows),
        roles=ROLES,
        features=["size"],
        targets={Q: {"quantity": "uptake"}},
    )
    assert dataset.table["size"].tolist() == list(np.repeat(sizes, 3))
    assert dataset.group_count == len(rows)
