import json
import socket
import subprocess
import sys

import pytest
import torch

from common.cli import overview
from common.paper import load_paper
from tests.conftest import get_short_training_arguments, run_command

pytestmark = pytest.mark.slow


@pytest.fixture
def reserved_port():
    """Yield a port that stays bound, so that the system assigns it to no other socket.

    With `SO_REUSEADDR`, a server that names the port can still listen on it.
    """
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        _, port = reservation.getsockname()
        yield port


def test_two_nodes_match_single_process_and_only_rank_zero_writes(reserved_port, tmp_path):
    """Train GoogLeNet, whose channel normalization needs the whole batch's maxima, with an odd batch size."""
    paper = load_paper("oilwell")
    single_run = tmp_path / "one"
    overrides = (
        "--network.dropout=0",
        "--trainer.batch_size=7",
        "--optimizer.name=sgd",
        "--optimizer.rate=0.01",
    )
    options = [
        "--data=simulated",
        *get_short_training_arguments(paper),
        *overrides,
        "--trainer.accelerator=cpu",
        "--trainer.precision=fp32",
    ]
    assert run_command(paper, "train", *options, "--out", single_run) == 0
    torchrun_command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={reserved_port}",
    ]
    nodes = []
    for rank in (0, 1):
        node_directory = tmp_path / f"node{rank}"
        node_directory.mkdir()
        command = [*torchrun_command, f"--node-rank={rank}", "-m", "papers.oilwell.train", *options]
        nodes.append(subprocess.Popen(command, cwd=node_directory))
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert not any((tmp_path / "node1").iterdir())
    (distributed_run,) = (tmp_path / "node0/runs/oilwell").iterdir()
    expected_state, actual_state = (
        torch.load(run / "checkpoints/model.ckpt")["state_dict"] for run in (single_run, distributed_run)
    )
    torch.testing.assert_close(actual_state, expected_state, rtol=2e-3, atol=2e-5)
    expected_metrics, actual_metrics = (
        json.loads((run / "metrics.json").read_text()) for run in (single_run, distributed_run)
    )
    assert (actual_metrics["samples"], actual_metrics["confusion"]) == (
        expected_metrics["samples"],
        expected_metrics["confusion"],
    )
    assert actual_metrics["curves"]["loss/validation"] == pytest.approx(
        expected_metrics["curves"]["loss/validation"], rel=1e-4
    )


def test_study_shards_merge_into_one_report_and_overview(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)
    toy = load_paper("toy")
    output_directory = tmp_path / "runs/toy/reproduce"
    finished_counts = []
    for shard in ("2/3", "1/3", "3/3"):
        assert run_command(toy, "reproduce", "--shard", shard) == 0
        finished_counts.append(len(list((output_directory / "rows").iterdir())))
    assert finished_counts == [1, 3, 4]
    assert not (output_directory / "report.html").exists()
    assert run_command(toy, "reproduce") == 0
    assert "4 of 4 jobs are already finished" in capsys.readouterr().err
    assert run_command(toy, "reproduce", "--shard", "0/3") == 2

    (claim,) = json.loads((output_directory / "results.json").read_text())["sets"]["simulated"]["claims"]
    assert overview.main([]) == overview.main(["--markdown"]) == 0
    ours, baseline = claim["ours"].split(" against ")
    assert f"| It beats a constant | by far | {ours} | {baseline} |" in capsys.readouterr().out
    overview_html = (tmp_path / "runs/overview.html").read_text()
    assert all(
        text in overview_html
        for text in ('href="toy/reproduce/report.html"', "badge holds", "Not yet reproduced: dga")
    )
