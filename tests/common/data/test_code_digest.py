"""Tests of which cached results an edit to a copy of the toy paper invalidates."""

import importlib
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from common.data import code_digest
from common.data.cache import get_file_digest
from common.data.code_digest import compute_code_digest, find_module
from common.data.dataset import open_data
from common.paper import load_paper
from common.study import jobs
from common.study.experiment import Row, Trial
from tests.manual import write_toy_paper

APPENDED_SOURCES = {
    "module.py": """

class OtherNetwork(ToyNetwork):
    depth = 3


class SwitchingModule(ToyModule):
    def configure_network(self):
        if self.config.seed:
            return OtherNetwork()
        return ToyNetwork()
""",
    "study.py": """

def estimate(data, config, split):
    return data.targets * 0.5
""",
    "callbacks.py": """
from lightning import Callback

from . import helper


class GreetingCallback(Callback):
    def on_train_start(self, *_):
        helper.greet()
""",
    "helper.py": "WORD = 'hello'\n\ndef greet():\n    return WORD\n",
    "unused.py": "WORD = 'idle'\n",
    "schema.yaml": "aliases: [first]\n",
}
REPOSITORY = Path(code_digest.__file__).parents[2]
PARSE_FILE = code_digest._parse_file
TRAINING_RESULTS = {"network", "other network", "with a callback"}
ALL_RESULTS = {"simulated", "inputs", "estimator", *TRAINING_RESULTS}


@pytest.fixture
def paper_copy(tmp_path, monkeypatch):
    write_toy_paper(tmp_path)
    directory = (tmp_path / "papers/toy").rename(tmp_path / "toy_copy")
    for name, text in APPENDED_SOURCES.items():
        with (directory / name).open("a") as file:
            file.write(text)
    for file in directory.glob("*.py"):
        file.write_text(
            file.read_text().replace("papers.toy", "toy_copy").replace(":ToyModule", ":SwitchingModule")
        )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(code_digest, "_parse_file", parse_without_caching_copy)
    yield directory
    unload_copy()


def parse_without_caching_copy(path, package):
    is_installed = path.is_relative_to(REPOSITORY)
    return (PARSE_FILE if is_installed else PARSE_FILE.__wrapped__)(path, package)


def unload_copy():
    """Unload the copied modules and clear the memoized digests, as a new process would start."""
    for name in [name for name in sys.modules if name.startswith("toy_copy")]:
        del sys.modules[name]
    code_digest._hash_modules.cache_clear()


def compute_cache_keys(directory):
    """Return the cache key of each kind of result of the copied paper."""
    unload_copy()
    toy = load_paper("toy")
    paper = importlib.import_module("toy_copy.paper").PAPER
    data = replace(open_data(toy, "simulated"), paper=paper)
    config = toy.config()
    trials = {
        "network": (Row("a"), config),
        "other network": (Row("b"), config.changed({"seed": 1})),
        "with a callback": (
            Row("c"),
            config.changed({"trainer.callbacks": "toy_copy.callbacks.GreetingCallback"}),
        ),
        "estimator": (Row("d", estimator=importlib.import_module("toy_copy.study").estimate), config),
    }
    split = data.create_split(config)
    job_paths = {
        name: jobs.Job(data, [Trial(*trial, split)], directory).path for name, trial in trials.items()
    }
    return job_paths | {
        "simulated": compute_code_digest(paper.simulate),
        "inputs": data.build_cache_key(config.preprocess),
    }


EDITS = [
    ("paper.py", "which are named", "whose names are", set()),
    ("paper.py", "import cv2", "import cv2  # for images\n\n", set()),
    ("unused.py", "idle", "busy", set()),
    ("helper.py", "hello", "goodbye", {"with a callback"}),
    ("study.py", "* 0.5", "* 0.6", {"estimator"}),
    ("module.py", "depth = 3", "depth = 4", TRAINING_RESULTS),
    ("paper.py", "read_grey(path)[None]", "read_grey(path).T[None]", ALL_RESULTS),
    ("schema.yaml", "first", "second", ALL_RESULTS),
]


def test_edit_invalidates_only_dependent_results(paper_copy):
    before = compute_cache_keys(paper_copy)
    for name, old, new, invalidated in EDITS:
        text = (paper_copy / name).read_text()
        assert old in text
        (paper_copy / name).write_text(text.replace(old, new))
        after = compute_cache_keys(paper_copy)
        assert {key for key in after if after[key] != before[key]} == invalidated, old
        before = after


def test_code_digest_covers_closure_and_partial_values():
    def create_scaler(factor):
        return lambda value: value * factor

    assert (
        compute_code_digest(create_scaler(2))
        == compute_code_digest(create_scaler(2))
        != compute_code_digest(create_scaler(3))
    )
    assert compute_code_digest(partial(create_scaler, factor=2)) != compute_code_digest(
        partial(create_scaler, factor=3)
    )


def test_cache_key_ignores_keys_without_effect():
    data = open_data(load_paper("toy"), "simulated")
    config = load_paper("oilwell").config("best")
    resized_config = config.changed({"preprocess.size": 40})
    assert data.build_cache_key(config.preprocess) == data.build_cache_key(resized_config.preprocess)


def test_cache_key_follows_preprocess_config_values():
    data = open_data(load_paper("toy"), "simulated")
    config = load_paper("oilwell").config("paper").preprocess
    assert data.build_cache_key(config) == data.build_cache_key(config.changed({"size": config.size}))
    assert data.build_cache_key(config) != data.build_cache_key(config.changed({"size": 40}))


@pytest.mark.parametrize("name", ["common.models.removed", "common.models.backbone.removed", "removed"])
def test_code_digest_rejects_name_of_no_module(name):
    with pytest.raises(ModuleNotFoundError, match=name):
        compute_code_digest(name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("common.models.layers.Anything", "common.models.layers"),
        ("common.models.layers:Anything", "common.models.layers"),
        ("vit_small_patch14_dinov2.lvd142m", None),
        ("common", None),
        ("../weights.pth", None),
    ],
)
def test_find_module_returns_innermost_module(name, expected):
    assert find_module(name) == expected


def test_code_digest_differs_between_functions_of_one_file():
    assert compute_code_digest(compute_cache_keys) != compute_code_digest(unload_copy)


def test_code_digest_of_code_without_file_is_not_shared_between_definitions():
    namespaces = [{"__name__": "notebook"}, {"__name__": "notebook"}]
    for namespace in namespaces:
        exec("def get_value(): return 1", namespace)
    assert len({compute_code_digest(namespace["get_value"]) for namespace in namespaces}) == 2


def test_code_digest_follows_imports_of_user_script(tmp_path, monkeypatch):
    (tmp_path / "toy_copy_net.py").write_text("def build():\n    import toy_copy_layers.blocks\n")
    (tmp_path / "toy_copy_layers").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(code_digest, "_parse_file", parse_without_caching_copy)
    digests = set()
    for depth in (1, 2):
        (tmp_path / "toy_copy_layers/blocks.py").write_text(f"DEPTH = {depth}\n")
        unload_copy()
        digests.add(compute_code_digest("toy_copy_net"))
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("module", "file", "is_included"),
    [
        ("papers.dga.paper", "papers/dga/data/schema.yaml", True),
        ("papers.dga.paper", "papers/dga/data/distillation.py", True),
        ("papers.dga.paper", "common/data/tables/vocabulary.yaml", True),
        ("papers.dga.paper", "papers/dga/models/networks.py", False),
        ("papers.dga.module", "common/models/calibration.py", True),
        ("papers.dga.module", "papers/dga/study/claims.py", False),
        ("common.models.backbone", "common/models/onnx_graph.py", True),
        ("common.models.backbone", "common/data/tables/reader.py", False),
    ],
)
def test_module_digest_covers_declared_directories(monkeypatch, module, file, is_included):
    hash_modules = partial(code_digest._hash_modules.__wrapped__, frozenset([module]))
    before = hash_modules()
    edited = REPOSITORY / file
    assert edited.is_file()
    monkeypatch.setattr(
        code_digest, "get_file_digest", lambda path: "" if path == edited else get_file_digest(path)
    )
    monkeypatch.setattr(
        code_digest,
        "_parse_file",
        lambda path, package: PARSE_FILE(path, package)._replace(
            **({"digest": ""} if path == edited else {})
        ),
    )
    assert (hash_modules() != before) == is_included
