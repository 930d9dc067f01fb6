"""Opening an ONNX model in onnxruntime."""

import contextlib
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from kda.errors import SetupError
from kda.parallel import crowded

BUNDLED = Path(__file__).parent / "bundled"
INPUT = "image"
CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_SHORT_NAMES = {"cpu": CPU, "cuda": CUDA}


class Session:
    """A network with one input, `image`. Safe to share between threads.

    Args:
        model: The content of an ONNX file.
        provider: "cpu", "cuda" or onnxruntime's name for a provider. None takes CUDA where it
            works, else the CPU.
        threads: CPU threads for one call. A call from a `crowded` map uses only its own.

    Raises:
        SetupError: The provider that was asked for is absent or did not start.
    """

    def __init__(self, model: bytes, *, provider: str | None, threads: int) -> None:
        # The Azure provider, which every build lists, calls remote endpoints.
        available = [name for name in onnxruntime.get_available_providers() if "Azure" not in name]
        asked = provider and _SHORT_NAMES.get(provider.lower(), provider)
        if asked and asked not in available:
            raise SetupError(
                f"The provider {provider} is not installed; this onnxruntime has "
                f"{', '.join(available)}."
            )
        chosen = asked or (CUDA if CUDA in available else CPU)
        try:
            self._session = _open(model, chosen, threads)
        except Exception:  # onnxruntime's errors share no other base
            if chosen == CPU:
                raise
            # If the CPU opens the model, the fault was the provider's, such as a missing driver.
            self._session = _open(model, CPU, threads)
        self.provider: str = self._session.get_providers()[0]
        if asked and self.provider != asked:
            raise SetupError(f"The provider {provider} is installed but did not start.")
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._model, self._opening = model, threading.Lock()
        self._narrow = None if self.provider == CPU and threads > 1 else self._session

    def __call__(self, images: NDArray[np.uint8]) -> list[NDArray[Any]]:
        """Run a batch of (N, H, W) or (N, H, W, C) bytes, and return each output."""
        session = self._on_one_thread() if crowded() else self._session
        outputs: list[NDArray[Any]] = session.run(None, {INPUT: as_input(images)})
        return outputs

    def _on_one_thread(self) -> Any:
        """Threads that share a call spin while they wait, on CPUs that other calls need."""
        with self._opening:
            self._narrow = self._narrow or _open(self._model, CPU, 1)
        return self._narrow


def as_input(images: NDArray[np.uint8]) -> NDArray[np.floating]:
    """Turn (N, H, W) or (N, H, W, C) bytes into what kda's networks take: (N, C, H, W), 0 to 1."""
    return (images[:, None] if images.ndim == 3 else np.moveaxis(images, 3, 1)) / np.float32(255)


def _open(model: bytes, provider: str, threads: int) -> Any:
    if provider == CUDA:
        with contextlib.redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Threads that spin between calls would take the CPU from decoding.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # By default CUDA rounds float32 to 10 bits, so its answers would stray from the CPU's.
    settings = {"use_tf32": "0"} if provider == CUDA else {}
    session = onnxruntime.InferenceSession(
        model, options, [(provider, settings)], enable_fallback=False, read_config_from_model=False
    )
    session.disable_fallback()  # Older releases ignore the argument.
    return session
