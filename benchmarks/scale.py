"""`make bench-scale`: the time and peak memory of `train` on a tenth of a large dataset, and on all of it.

Networks are narrow and train briefly, so that data handling dominates. The files are repeated simulated
samples, each modified so that it is not a duplicate.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import OUTPUT_DIRECTORY, read_image
from common.data.dataset import open_data
from common.inference.writers import write_csv
from common.paper import load_paper
from common.study.provenance import describe_hardware
from common.utils.io import write_json
from papers.dga.data.simulate import simulate_samples
from papers.dga.standards.gases import FAULT_GASES
from papers.weldpool.data.simulate import STATES, simulate_run

SHORT_TRAINING_ARGUMENTS = "--trainer.epochs=1", "--trainer.epoch_steps=20"
NARROW_NETWORK_ARGUMENTS = "--recipe=paper", "--network.width=0.06", *SHORT_TRAINING_ARGUMENTS
FRAMES_PER_RUN = 500


def make_distinct(content: bytes, index: int) -> bytes:
    """Append `index` to the encoded image `content`. Decoders ignore trailing bytes."""
    return content + str(index).encode()


def write_gas_table(directory: Path, row_count: int) -> None:
    gases, labels = simulate_samples(np.random.default_rng(0), math.ceil(row_count / 6))
    columns = dict(zip(FAULT_GASES, gases[:row_count].T.tolist(), strict=True))
    write_csv(directory / "tests.csv", columns | {"label": labels[:row_count].tolist()})


def write_cards(directory: Path, card_count: int) -> None:
    samples = open_data(load_paper("oilwell"), "simulated").samples
    rng = np.random.default_rng(0)
    for well_index in range(card_count // 1000):
        lines = ["card_id,well,label,position_m,load_kn"]
        for card_index, sample_index in enumerate(rng.integers(len(samples), size=1000)):
            card = samples.raw[sample_index]
            signals = card.position, card.load + rng.normal(0, 0.1, len(card.load))
            signal_texts = (" ".join(map(str, signal.round(3).tolist())) for signal in signals)
            lines.append(
                ",".join(
                    [str(card_index), f"well {well_index}", samples.targets[sample_index], *signal_texts]
                )
            )
        (directory / f"{well_index}.csv").write_text("\n".join(lines))


def write_photos(directory: Path, photo_count: int) -> None:
    samples = open_data(load_paper("leaves"), "simulated").samples
    rng = np.random.default_rng(0)
    originals = [cv2.resize(read_image(file, cv2.IMREAD_COLOR), (256, 256)) for file in samples.raw]
    for photo_index in range(photo_count):
        sample_index = photo_index % len(originals)
        rotation = cv2.getRotationMatrix2D(
            rng.uniform(100, 156, 2).tolist(), *rng.uniform((0, 0.7), (360, 1.2))
        )
        class_directory = directory / samples.targets[sample_index]
        class_directory.mkdir(exist_ok=True)
        photo = cv2.warpAffine(originals[sample_index], rotation, (256, 256), borderMode=cv2.BORDER_REPLICATE)
        cv2.imwrite(str(class_directory / f"{photo_index}.jpg"), photo)


def write_drive(directory: Path, frame_count: int) -> None:
    samples = open_data(load_paper("hazmat"), "simulated").samples
    (directory / "images").mkdir()
    lines = ["image,angle,throttle"]
    for frame_index in range(frame_count):
        sample_index = frame_index % len(samples)
        (directory / f"images/{frame_index}.jpg").write_bytes(
            make_distinct(samples.raw[sample_index].read_bytes(), frame_index)
        )
        lines.append(",".join(map(str, (f"{frame_index}.jpg", *samples.targets[sample_index]))))
    (directory / "drive.csv").write_text("\n".join(lines))


def write_tig_dataset(directory: Path, frame_count: int, size: tuple[int, int]) -> None:
    """Write weld frames in the layout of the TIG stainless steel dataset."""
    labels = {}
    for run_index in range(frame_count // FRAMES_PER_RUN):
        frames = simulate_run(STATES[run_index % 3], np.random.default_rng(run_index), 2)
        smoothed_images = (cv2.resize(cv2.medianBlur(frame.image, 5), size) for frame in frames)
        encoded_images = [cv2.imencode(".png", image)[1].tobytes() for image in smoothed_images]
        run_name = f"161215-{run_index:06}-run"
        (directory / "train" / run_name).mkdir(parents=True)
        for frame_index in range(FRAMES_PER_RUN):
            (directory / "train" / run_name / f"image-{frame_index:04}.png").write_bytes(
                make_distinct(encoded_images[frame_index % 8], frame_index)
            )
            labels[f"{run_name}/image-{frame_index:04}.png"] = run_index % 3
    (directory / "train/train.json").write_text(json.dumps(labels))


# Each case is a description, a sample count, a dataset writer and the arguments of `train`.
CASES_BY_PAPER: dict[str, list[tuple[str, int, Callable[[Path, int], None], Sequence[str]]]] = {
    "dga": [("gas rows, best", 1_000_000, write_gas_table, SHORT_TRAINING_ARGUMENTS)],
    "oilwell": [("cards, as images", 100_000, write_cards, NARROW_NETWORK_ARGUMENTS)],
    "leaves": [("photos, MyNet", 50_000, write_photos, NARROW_NETWORK_ARGUMENTS)],
    "hazmat": [("frames, the paper's network", 200_000, write_drive, NARROW_NETWORK_ARGUMENTS)],
    "weldpool": [
        (
            "frames of 160x128, CNN-M",
            200_000,
            partial(write_tig_dataset, size=(160, 128)),
            ("--recipe=paper", *SHORT_TRAINING_ARGUMENTS),
        ),
        ("frames of 1280x700, best", 45_000, partial(write_tig_dataset, size=(1280, 700)), ()),
    ],
}


def measure_training(
    paper: str, write_dataset: Callable[[Path, int], None], sample_count: int, arguments: Sequence[str]
) -> dict[str, float]:
    """Write a dataset of `sample_count` samples, and return the time and peak memory of `train` on it."""
    with tempfile.TemporaryDirectory() as temp_directory:
        data_directory = Path(temp_directory, "data")
        data_directory.mkdir()
        write_dataset(data_directory, sample_count)
        command = [
            sys.executable,
            "-m",
            f"papers.{paper}.train",
            "--data",
            str(data_directory),
            "--out",
            f"{temp_directory}/run",
            *arguments,
        ]
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, env=os.environ | {"PAPERS_CACHE": f"{temp_directory}/cache"}, stdout=sys.stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return {
            "samples": sample_count,
            "seconds": round(time.perf_counter() - start_time),
            "gigabytes": round(usage.ru_maxrss / 2**20, 2),
        }


def main(papers: Sequence[str]) -> None:
    for paper in papers:
        rows = []
        for description, sample_count, write_dataset, arguments in CASES_BY_PAPER[paper]:
            for subset_size in (sample_count // 10, sample_count):
                rows.append(
                    {"what": description, **measure_training(paper, write_dataset, subset_size, arguments)}
                )
                print(paper, rows[-1], flush=True)
        write_json(OUTPUT_DIRECTORY / f"{paper}-scale.json", {"hardware": describe_hardware(), "runs": rows})


if __name__ == "__main__":
    main(sys.argv[1:])
