import zipfile

import pytest
from xlsxwriter import Workbook

from common.data.tables.overrides import ColumnOverrides
from common.data.tables.read_report import ReadEntry, summarize_report
from common.data.tables.reader import read_tables
from common.data.tables.schema import TableSchema
from common.errors import MissingColumnsError, UserError

SCHEMA = TableSchema.from_dict(
    {
        "layouts": [["time", "pump_load"]],
        "roles": {
            "time": {"type": "number", "aliases": "time"},
            "pump_load": {"type": "number", "quantity": "force", "aliases": "pump load"},
            "site": {"type": "name", "aliases": "site", "in_title": True},
            "pump": {"type": "name", "aliases": "pump", "in_title": True},
            "operator": {"aliases": "operator", "in_title": True},
        },
        "quantities": {"force": {"base_unit": "N", "factors": {"N": 1, "kN": 1000, "%": 0.5}}},
    }
)
ODS_CONTENT = """<office:document-content xmlns:office="o" xmlns:table="t" xmlns:text="x"><office:body>
<office:spreadsheet><table:table table:name="Sheet1"><table:table-row>
<table:table-cell office:value-type="string"><text:p>time</text:p></table:table-cell>
<table:table-cell office:value-type="string"><text:p>pump load</text:p></table:table-cell>
</table:table-row><table:table-row>
<table:table-cell office:value-type="float" office:value="1"><text:p>1</text:p></table:table-cell>
<table:table-cell office:value-type="percentage" office:value="0.948"><text:p>95%</text:p></table:table-cell>
</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>""".replace(
    "\n", ""
)


@pytest.fixture
def read_text(tmp_path):
    def read_csv_text(text, columns=""):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return read_tables(tmp_path / "table.csv", SCHEMA, ColumnOverrides.from_text(columns, SCHEMA.roles))

    return read_csv_text


def get_roles(table):
    return [column.role for column in table.columns]


@pytest.mark.parametrize("separator", ",;\t| ")
@pytest.mark.parametrize("top_lines", [[], ["Report"], ["n_a_b"], ["Report", "n_a_b"], ["0_1_2"]])
def test_numbered_overrides_apply_with_or_without_header(separator, top_lines, read_text):
    decimal_mark = "." if separator == "," else ","
    rows = [
        ["7" if "0_1_2" in top_lines else f"W{index}", f"{index}{decimal_mark}5", f"-{index}"]
        for index in range(5)
    ]
    lines = [line.split("_") for line in top_lines] + rows
    (table,) = read_text("\n".join(map(separator.join, lines)), "time=2,pump_load=3").tables
    assert table.cells.to_list() == [cell for row in rows for cell in row]
    assert get_roles(table) == ["", "time", "pump_load"]
    assert [row.text for row in table.other_rows] == ["Report"] * ("Report" in top_lines)


@pytest.mark.parametrize(
    ("header", "typed_header"), [("Fp", "fp"), ("Fp (kN)", "Fp"), ("Сила, кН", "Сила, кН"), ("F_p", "f p")]
)
def test_header_override_takes_precedence_over_alias(header, typed_header, read_text):
    (table,) = read_text(
        f"Title\npump_load;{header};time\n1;2;3\n", f"Pump Load={typed_header},time=3"
    ).tables
    assert get_roles(table) == ["", "pump_load", "time"]
    assert table.columns[1].header == header


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("pump_lod=a", "pump_lod is not a NAME .did you mean pump_load.*time, pump_load"),
        ("time=c", "no such header; its headers are 'a', 'b', 'b'"),
        ("time=a,pump_load=c", "pump_load=c.*no such header"),
        ("time=4", "only 3 columns"),
        ("time=0", "numbered from 1"),
        ("time", "NAME=HEADER"),
        ("time=1,time=2", "time twice"),
        ("time=1,pump_load=a", "the same column"),
        ("time=b", "heads columns 2 and 3"),
    ],
)
def test_invalid_override_error_names_cause(columns, message, read_text):
    with pytest.raises(UserError, match=message):
        read_text("a,b,b\n1,2,3\n4,5,6\n", columns)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Report\na;b\n1,5;2\n3,5;4\n", "its headers are 'a', 'b'.*time=HEADER"),
        ("1,2\n3,4\n", "no header.*time=NUMBER"),
        ("", "no header"),
    ],
)
def test_missing_columns_error_lists_the_headers(text, expected, read_text):
    with pytest.raises(MissingColumnsError, match=f"no column for time, pump_load; .*{expected}"):
        read_text(text)


def test_title_applies_to_its_own_block(read_text):
    lines = [
        *("Site: North", "Pump: P1", "Operator: Day shift", "Pump load in kN", "time,pump load", "1,2"),
        *("Pump: P2", "3,4"),
        *("Site,South", "Pump,P1", "Pump load in N", "pump load,time", "6,5"),
    ]
    tables = read_text("\n".join(lines)).tables

    def read_texts(role):
        return [text for table in tables for text in table.read_texts(role).to_list()]

    assert read_texts("site") == ["North", "North", "South"]
    assert read_texts("pump") == ["P1", "P2", "P1"]
    assert read_texts("operator") == ["Day shift", "", ""]
    assert [value for table in tables for value in table.read_quantities("pump_load").values] == [
        2000,
        4000,
        6,
    ]


def test_read_tables_skips_rows_below_unrelated_header(read_text):
    (table,), report, _ = read_text("pump,time,pump load\nP1,1,2\npump,flow,head\nP1,3,4\nP2,5,6")
    assert len(table) == 1
    assert [entry.location for entry in report if entry.kind == "skip"] == ["row 3-5"]


def test_report_lists_roles_conversions_and_skips(read_text, tmp_path):
    (table,), report, _ = read_text(
        "Pump: P1\n\ntime,pump load (kN),color\n1,2,red\nTotal,2,\nChecked on site"
    )
    table.read_quantities("pump_load")
    source = str(tmp_path / "table.csv")
    assert set(report) == {
        ReadEntry(source, "row 1", "title", "Pump: P1", "read as pump = P1"),
        ReadEntry(source, "column A", "column", "time", "read as time"),
        ReadEntry(source, "column B", "column", "pump load (kN)", "read as pump_load in kN"),
        ReadEntry(source, "column C", "column", "color", "not used"),
        ReadEntry(source, "row 5", "skip", "Total, 2", "it is a total"),
        ReadEntry(source, "row 6", "skip", "Checked on site", "it holds no sample"),
        ReadEntry(source, "cell B3", "conversion", "pump load (kN)", "converted from kN to N"),
    }
    assert f"{source}: 'pump load (kN)': converted from kN to N, as stated in cell B3" in summarize_report(
        report
    )


def test_read_tables_applies_excel_percent_format(tmp_path):
    with Workbook(tmp_path / "table.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(1, 1, ["time", "pump load (%)"])
        for row, number_format in enumerate(["0.0%", "0%", '0.0"%"', "General"], 2):
            sheet.write_row(row, 1, [row])
            sheet.write_number(row, 2, 0.948, workbook.add_format({"num_format": number_format}))
    (table,) = read_tables(tmp_path / "table.xlsx", SCHEMA).tables
    assert table.read_measurements("pump_load").values.tolist() == [94.8, 94.8, 0.948, 0.948]


def test_read_tables_applies_opendocument_percent_format(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", ODS_CONTENT)
    (table,) = read_tables(tmp_path / "table.ods", SCHEMA).tables
    assert table.read_measurements("pump_load").values.tolist() == [94.8]


def test_report_lists_hidden_and_unrelated_sheets(tmp_path):
    with Workbook(tmp_path / "table.xlsx") as workbook:
        for name, header in {
            "Data": ["time", "pump load"],
            "Old": ["time", "pump load"],
            "Crew": ["a", "b"],
        }.items():
            sheet = workbook.add_worksheet(name)
            sheet.write_row(0, 0, header)
            sheet.write_row(1, 0, [1, 2])
        workbook.get_worksheet_by_name("Old").hide()
    tables, report, _ = read_tables(tmp_path / "table.xlsx", SCHEMA)
    assert [table.grid.sheet_name for table in tables] == ["Data"]
    assert [entry.action for entry in report if entry.kind == "skip"] == [
        "it is hidden",
        "it has no column for time, pump_load",
    ]


def test_read_tables_rejects_sheet_over_cell_limit(tmp_path):
    with Workbook(tmp_path / "table.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["time", "pump load"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(UserError, match="limit of 50,000,000 cells"):
        read_tables(tmp_path / "table.xlsx", SCHEMA)
