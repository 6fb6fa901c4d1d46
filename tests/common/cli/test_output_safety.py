"""The commands never overwrite users' files, and exit cleanly on a full disk and on Ctrl-C."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from common.paper import load_paper
from tests.conftest import get_short_training_arguments, run_command

resource = pytest.importorskip("resource")

REPOSITORY_DIRECTORY = Path(__file__).parents[3]
TOY = load_paper("toy")
GAS_TABLE = "id,H2,CH4,C2H6,C2H4,C2H2\nT1,100,120,30,300,5\n"
TIMEOUT_SECONDS = 200
# Python runs this module at startup. It sends Ctrl-C when the command first imports numpy.
INTERRUPT_ON_IMPORT_SCRIPT = """
import signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "numpy" and signal.raise_signal(2))
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(tmp_path), str(REPOSITORY_DIRECTORY), os.environ["PYTHONPATH"]])
    )
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    Path("gases.csv").write_text(GAS_TABLE)


def start_command(module, *arguments, max_file_bytes=None, stdout=subprocess.DEVNULL):
    def prepare_process():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job inherits SIG_IGN.
        if max_file_bytes:
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    return subprocess.Popen(
        [sys.executable, "-B", "-m", module, *map(str, arguments)],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=prepare_process,
        start_new_session=True,
    )


def wait_for_exit(process):
    """Return the exit status and the lines of standard error, which every worker must have closed too."""
    try:
        _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    return process.returncode, stderr.splitlines()


def interrupt_when(process, condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition() and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGINT)


def test_predict_keeps_the_runs_training_table(trained_run, capsys):
    paper = load_paper("dga")
    run_directory = shutil.copytree(trained_run(paper), Path("run"))
    predict = partial(run_command, paper, "predict", run_directory, "gases.csv", "--out", "table.csv")
    assert predict() == 0
    assert predict() == 0
    config_path = run_directory / "config.yaml"
    config_path.write_text(
        config_path.read_text().replace("data: simulated", f"data: {Path.cwd()}/table.csv")
    )
    assert predict() == 2
    assert "the run's training data" in capsys.readouterr().err


def test_predict_into_its_input_directory_is_repeatable(capsys):
    predict = partial(run_command, load_paper("dga"), "predict", Path.cwd(), "--out", "out.csv")
    assert predict() == 0
    first_output = Path("out.csv").read_bytes()
    assert predict() == 0
    assert Path("out.csv").read_bytes() == first_output
    assert "Skipped" in capsys.readouterr().err


def test_evaluate_replaces_only_its_own_report(trained_run):
    evaluate = partial(run_command, TOY, "evaluate", trained_run(TOY), "--out", "out")
    assert evaluate() == 0
    assert evaluate() == 0
    for name in ("report.html", "metrics.json"):
        original_content = Path("out", name).read_bytes()
        shutil.copy(trained_run(TOY) / name, "out")
        assert evaluate() == 2
        assert Path("out", name).read_bytes() == (trained_run(TOY) / name).read_bytes()
        Path("out", name).write_bytes(original_content)


@pytest.mark.parametrize("command", ["reproduce", "compare", "sweep"])
@pytest.mark.parametrize("name", ["report.html", "results.json", "sweep.json", "rows/notes.txt"])
def test_study_rejects_directory_with_user_file(command, name, capsys):
    Path("out/rows").mkdir(parents=True)
    Path("out", name).write_text("mine")
    options = ["--optimizer.rate", "0.1,0.01"] if command == "sweep" else []
    assert run_command(load_paper("dga"), command, "--data", "simulated", "--out", "out", *options) == 2
    assert "choose another --out" in capsys.readouterr().err
    assert Path("out", name).read_text() == "mine"


def test_monitor_keeps_a_users_image_with_the_snapshots_name(capsys):
    from papers.weldpool.monitor import main

    Path("latest.png").write_text("mine")
    assert main(["weld.mp4", "--snapshot", "--out", "."]) == 2
    assert "would overwrite latest.png" in capsys.readouterr().err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="no /dev/full")
@pytest.mark.parametrize("argument", ["gases.csv", "--help"])
def test_full_stdout_ends_in_one_line(argument):
    with Path("/dev/full").open("w") as stdout:
        exit_status, lines = wait_for_exit(start_command("papers.dga.predict", argument, stdout=stdout))
    assert exit_status == 2
    assert lines[-1].endswith(os.strerror(errno.ENOSPC))
    assert not any("Traceback" in line or "Exception" in line for line in lines)


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_failed_write_keeps_the_previous_output(name):
    assert run_command(load_paper("dga"), "predict", "gases.csv", "--out", name) == 0
    previous_content = Path(name).read_bytes()
    process = start_command("papers.dga.predict", "gases.csv", "--out", name, max_file_bytes=100)
    exit_status, lines = wait_for_exit(process)
    assert exit_status == 2
    assert lines[-1] == f"error: {name}: {os.strerror(errno.EFBIG)}"
    assert Path(name).read_bytes() == previous_content
    assert set(Path().iterdir()) == {Path("gases.csv"), Path(name)}


def test_failed_checkpoint_write_raises_an_os_error_that_names_the_file():
    import torch

    from common.training.checkpoints import write_checkpoint

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    _, hard_limit = limits
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, hard_limit))
    try:
        with pytest.raises(OSError, match=r"last\.ckpt"):
            write_checkpoint({"weights": torch.zeros(100_000)}, Path("last.ckpt"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(Path().iterdir()) == [Path("gases.csv")]


@pytest.mark.parametrize("module", ["papers.dga.predict", "papers.oilwell.pump"])
def test_interrupt_during_imports_ends_in_one_line(module):
    Path("sitecustomize.py").write_text(INTERRUPT_ON_IMPORT_SCRIPT)
    assert wait_for_exit(start_command(module, "gases.csv")) == (130, ["Interrupted."])


@pytest.mark.slow
def test_interrupt_during_fit_exits_with_130():
    options = [*get_short_training_arguments(TOY), "--trainer.epochs", "30000"]
    process = start_command("papers.toy.train", "--data", "simulated", "--out", "run", *options)
    interrupt_when(process, Path("run/checkpoints/last.ckpt").exists)
    exit_status, lines = wait_for_exit(process)
    assert exit_status == 130
    assert lines[-1] == "Interrupted."
    assert not any("Traceback" in line for line in lines)


WORKER_SCRIPT = """
import os, pathlib, sys, time
from common.cli.parser import entry_point
from common.study.workers import run_in_workers

class Job:
    name = "sleep"
    gpu_bytes = 0
    def run(self):
        pathlib.Path(f"started-{os.getpid()}").touch()
        time.sleep(600)

sys.exit(entry_point(lambda: sum(run_in_workers([Job(), Job()], [None, None])))())
"""


def test_interrupt_stops_workers_in_one_line():
    Path("start_workers.py").write_text(WORKER_SCRIPT)
    process = start_command("start_workers")
    # The parent ignores SIGINT while it starts a worker, so wait until both workers run.
    interrupt_when(process, lambda: len(list(Path().glob("started-*"))) == 2)
    assert wait_for_exit(process) == (130, ["Interrupted."])
