"""Store a sample of everything that this version of kda writes, drawn from synthetic knees.

    python -m tests.stored.make tests/stored/VERSION.tar.xz

Run it once for each release that changes a stored format, and never replace an earlier archive.
"""

import json
import os
import socket
import sys
import tarfile
import tempfile
import time
import urllib.request
from contextlib import chdir, closing, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import kda_export
from kda import Grader
from kda.node import Node, Settings, switch_model
from kda.node.intake import Intake
from kda.node.metrics import Counters
from kda.node.queue import Queue
from kda.node.state import State
from kda.synthetic import write_set
from kda_models.methods import Method
from tests.dicom_files import write_dicom
from tests.stored import calls
from tests.tiny import tell_drawings_apart

_SIDE = 88
_YEAR = 365 * 86_400


def make_sets():
    for scanner in "ab":
        folder = write_set(Path(f"site-{scanner}"), scanner, per_grade={"train": 4, "val": 2})
        for path in folder.rglob("*.png"):
            Image.open(path).resize((_SIDE, _SIDE), Image.Resampling.BOX).save(path)


def make_runs():
    """`finished`, and the same call under `runs`, stopped two epochs before its end."""
    with pytest.MonkeyPatch.context() as patch:
        tell_drawings_apart(patch)
        calls.adapt(out="finished")
    validate, allowed = Method.validate, iter(range(2 * calls.EPOCHS - 2))

    def interrupting(self, network):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return validate(self, network)

    with mock.patch.object(Method, "validate", interrupting), suppress(KeyboardInterrupt):
        calls.adapt()


def make_model():
    grader = Grader(kda_export.export("finished", "model.onnx").path, threads=1)
    results = map(grader.grade, sorted(Path("site-b/val").rglob("*.png")))
    Path("answers.json").write_text(json.dumps([result.to_dict() for result in results]))


def make_node():
    """A switched model, a graded and a refused film that the PACS lacks, and a queued film."""
    mild, severe = (np.asarray(Image.open(min(Path("site-b/val", n).iterdir()))) for n in "04")
    films = {"graded": mild, "refused": mild * 0, "queued": severe}
    for name, pixels in films.items():
        write_dicom(Path(f"{name}.dcm"), pixels, Manufacturer="Synthetic")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        pacs = f"PACS@127.0.0.1:{deaf.getsockname()[1]}"
        settings = Settings(state="node", send=pacs, **calls.NODE)
        with Node(settings) as node:
            switch_model("node", "model.onnx")
            for name in ("graded", "refused"):
                address = f"http://127.0.0.1:{node.http_port}/grade"
                urllib.request.urlopen(address, Path(f"{name}.dcm").read_bytes()).close()
    with closing(State(settings.state, own=True)) as state:
        intake = Intake(settings, state, Queue(state, ()), Counters())
        with intake.begin("dicom") as upload:
            upload.write(Path("queued.dcm").read_bytes())
            upload.commit()


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(archive):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.environ["KDA_CACHE"] = cache
        with chdir(folder):
            make_sets()
            make_runs()
            make_model()
            # Backdated, so that the deliveries are due whatever the reader's clock says.
            with mock.patch("time.time", lambda now=time.time: now() - 5 * _YEAR):
                make_node()
        with tarfile.open(archive, "x:xz") as packed:
            packed.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
