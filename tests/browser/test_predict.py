import csv

from papers.dga.paper import PAPER
from tests.conftest import run_command

GASES = "H2", "CH4", "C2H6", "C2H4", "C2H2"


def test_column_picker_gives_same_table_as_predict_command(app, tmp_path, capsys):
    table = tmp_path / "lab.csv"
    table.write_text("p,q,r,s,t\n100,20,30,40,55\n10,2,3,4,0\n")
    assert run_command(PAPER, "predict", table) == 2
    error_message = capsys.readouterr().err.strip().removeprefix(f"error: {tmp_path}/")

    app.open_tabs("Transformers", "Try")
    app.choose_files(table)
    app.expect_text(error_message)
    for gas, header in zip(GASES, "pqrst", strict=True):
        app.select_option(f"Column for {gas}", header)
    app.click_button("Match these columns")
    app.expect_report_text("What to do")
    with app.page.expect_download() as download:
        app.page.get_by_role("link", name="Download the table (CSV)").click()

    columns = "H2=p,CH4=q,C2H6=r,C2H4=s,C2H2=t"
    assert run_command(PAPER, "predict", table, "--columns", columns, "--out", tmp_path / "expected.csv") == 0
    tables = (
        path.read_text("utf-8-sig").splitlines()
        for path in (download.value.path(), tmp_path / "expected.csv")
    )
    downloaded_rows, expected_rows = (
        [row | {"file": ""} for row in csv.DictReader(lines)] for lines in tables
    )
    assert downloaded_rows == expected_rows
    assert len(downloaded_rows) == 2


def test_example_is_predicted_with_bundled_model(app):
    app.open_tabs("Rod pumps", "Try")
    app.click_button("Use an example")
    app.expect_report_text("W04")
    app.expect_text("The example is simulated")


def test_upload_over_size_limit_is_rejected(app, server, tmp_path):
    large_file = tmp_path / "large.png"
    large_file.write_bytes(bytes(3_000_000))
    app.open_tabs("Leaves")
    app.drop_paths(large_file)
    app.expect_text("large.png is over the limit of 2 MB")
    upload = {"files": {"name": large_file.name, "mimeType": "image/png", "buffer": large_file.read_bytes()}}
    assert app.page.request.post(f"{server.url}gradio_api/upload", multipart=upload).status == 413


def test_results_tab_opens_reports_and_follows_links(app, server):
    (server.runs_directory / "dga/reproduce").mkdir(parents=True)
    (server.runs_directory / "dga/reproduce/report.html").write_text("<p>The claims</p>")
    (server.runs_directory / "overview.html").write_text('<a href="dga/reproduce/report.html">More</a>')
    app.open_tabs("Results")
    app.select_option("Report", "dga: the paper, rerun")
    app.expect_report_text("The claims")
    app.select_option("Report", "All papers")
    app.page.frame_locator("iframe.report:visible").get_by_role("link", name="More").click()
    app.expect_report_text("The claims")
