import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from kda import Grader
from kda_models import Run

SCRIPT = """
import contextlib
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch

import kda
import kda_export
import kda_models
from kda_models import device, distributed, loop
from kda_models.methods import unsupervised
from kda_models.schedule import Schedule
from tests.tiny import RECIPE

device.compute_type = lambda _: torch.float32
unsupervised._COLLAPSED = 1
source, target, out = sys.argv[1:]
if not distributed.is_leader():  # as on another host, with its own folders and copy of a set
    source = shutil.copytree(source, Path("host/source").resolve())
    os.chdir("host")
    os.environ["KDA_CACHE"] = "cache"
# SGD, since Adam blows the rounding of a zero gradient up to a whole step.
schedule = Schedule(epochs=2, learning_rate=0.01, sgd=True)
for backbone, method in [
    ("test_efficientnet_gn", "contrastive"),
    ("test_efficientnet_gn", "cjda"),
    ("test_efficientnet_gn", "dann"),
    ("test_resnet", "merge"),
]:
    recipe = replace(
        kda_models.make_recipe(RECIPE, backbone=backbone),
        from_scratch=schedule,
        warm_start=method == "merge",
        alignment=replace(RECIPE.alignment, schedule=schedule, images=32, warm_up=0),
    )
    options = {"method": method, "recipe": recipe, "weights": "random", "out": f"{out}/{method}"}
    if method == "dann" and distributed.launched():  # stop after one epoch, so that it resumes
        with mock.patch.object(loop, "_summary", side_effect=KeyboardInterrupt):
            with contextlib.suppress(KeyboardInterrupt):
                kda_models.adapt(source, target, **options)
    kda_models.adapt(source, target, **options)
if distributed.launched():
    if not distributed.is_leader():
        moved = next(source.glob("train/0/*.png"))
        moved.rename(source / "train/1" / f"0{moved.name}")
    try:
        kda_models.train(source, recipe=RECIPE, weights="random", out="unlike")
    except kda.DataError as error:
        Path("unlike.txt").write_text(str(error))
if distributed.is_leader():
    kda_export.export(f"{out}/merge")
else:
    try:
        with distributed.joined():
            pass
    except kda.RunError as error:
        Path("abandoned.txt").write_text(str(error))
"""


@pytest.fixture(scope="module")
def trained(tiny_sets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributed")
    (folder / "job.py").write_text(SCRIPT)
    places = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, places)),
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    torchrun = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    for out, launcher in {"one": [], "two": torchrun.split()}.items():
        command = [sys.executable, *launcher, "job.py", *map(str, tiny_sets), out]
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=600)
    return folder


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")


def test_two_processes(trained, subtests):
    """One test, since parallel workers would each spend a minute on `trained`."""
    for method in ("contrastive", "cjda", "dann"):
        with subtests.test(method):
            they_train_the_model_that_one_does(method, trained)
    for check in (
        with_batch_norm_and_a_source_stage_they_leave_one_whole_run,
        a_process_that_is_left_alone_ends_in_one_sentence,
        hosts_with_unlike_labels_train_nothing,
    ):
        with subtests.test(check.__name__):
            check(trained)


def they_train_the_model_that_one_does(method, trained):
    one, two = (Run.open(trained / name / method) for name in ("one", "two"))

    for alone, together in zip(one.log, two.log, strict=True):
        assert together["loss"] == pytest.approx(alone["loss"], abs=1e-4)
        assert together.get("pseudo_labels") == alone.get("pseudo_labels")
    torch.testing.assert_close(
        *(run.trained().network.state_dict() for run in (one, two)), atol=1e-5, rtol=1e-3
    )


def with_batch_norm_and_a_source_stage_they_leave_one_whole_run(trained):
    one, two = (Run.open(trained / name / "merge") for name in ("one", "two"))

    assert (two.outcome.start, two.outcome.epochs) == ("source", 3)
    assert two.log[-1]["loss"] == pytest.approx(one.log[-1]["loss"], rel=0.2)
    assert two.members == one.members
    assert Grader(two.folder / "model.onnx").card.method == "merge"


def a_process_that_is_left_alone_ends_in_one_sentence(trained):
    assert "Another process of this run has ended" in (trained / "host/abandoned.txt").read_text()


def hosts_with_unlike_labels_train_nothing(trained):
    for host in (trained, trained / "host"):
        assert "Process 1 has other images, labels" in (host / "unlike.txt").read_text()
        assert not (host / "unlike").exists()
