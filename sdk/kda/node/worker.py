"""The grading process, which alone decodes films, so that a crash or hang ends nothing else."""

import gc
import logging
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from kda import allocator
from kda.dicom_out.models import require_knee_model
from kda.errors import ModelError, SetupError
from kda.grader import Grader
from kda.node import faults
from kda.node.messages import Loaded, Reply, Request, Setup
from kda.node.work import work
from kda.reading import limits

_TRIM_EVERY = 32


class _Worker:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._loading = threading.Lock()
        self._loaded: tuple[Path | None, Grader] | None = None
        # A library that prints must not reach the node's pipe.
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def answer(self, request: Request) -> None:
        try:
            line = self._reply(request).model_dump_json()
        except Exception as error:
            reply = Reply(number=request.number, fault="film", text=faults.describe(error))
            line = reply.model_dump_json()
        self._replies.write(line.encode() + b"\n")
        self._replies.flush()
        if request.job is None or request.number % _TRIM_EVERY == 0:
            allocator.trim()

    def _reply(self, request: Request) -> Reply:
        number = request.number
        try:
            grader = self._grader(request.model)
            if request.job is None:
                return Reply(number=number, answer=Loaded(sha256=grader.sha256, card=grader.card))
            return Reply(number=number, answer=work(request.job, grader))
        except ModelError as error:
            return Reply(number=number, fault="model", text=str(error))
        except SetupError as error:
            return Reply(number=number, fault="setup", text=str(error))
        except OSError as error:
            return Reply(number=number, fault="disk", text=faults.describe(error))

    def _grader(self, model: Path | None) -> Grader:
        with self._loading:
            if self._loaded is None or self._loaded[0] != model:
                # Films run side by side, so each call keeps to one thread.
                provider, locate = self._setup.provider, self._setup.locate
                grader = Grader(model, provider=provider, threads=1, locate=locate)
                if model and grader.sha256 != model.stem:
                    raise ModelError(f"{model} has been replaced; use `kda node switch`.")
                require_knee_model(grader.card)
                self._loaded = model, grader
            return self._loaded[1]


def main() -> None:
    """Answer requests on standard input until the node closes it, or dies."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    logging.disable()
    allocator.share_one_heap()
    allocator.reuse_large_blocks()
    cv2.setNumThreads(1)
    setup = Setup.model_validate_json(sys.stdin.buffer.readline())
    limits.MAX_FILE_BYTES, limits.MAX_PIXELS = setup.max_bytes, setup.max_pixels
    worker = _Worker(setup)
    gc.freeze()
    threads = ThreadPoolExecutor(setup.threads)
    try:
        for line in sys.stdin.buffer:
            threads.submit(worker.answer, Request.model_validate_json(line))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
