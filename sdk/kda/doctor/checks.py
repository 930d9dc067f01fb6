"""The list of checks. Each imports what it tests, so that a broken library fails only its own."""

import os
import platform
import sys
from collections.abc import Callable
from functools import partial

from kda import extras
from kda.doctor import packages
from kda.doctor.findings import Checkup, Finding
from kda.errors import KdaError
from kda.parallel import usable_cpus
from kda.writable import obstacle

ModelPath = str | os.PathLike[str] | None


def examine(
    model: ModelPath = None, *, provider: str | None = None, load_extras: bool = False
) -> Checkup:
    """Check this installation and a model. A fault is reported, not raised.

    Args:
        model: A file from `kda export`. None is the bundled model.
        provider: As in `Grader`. One that is named and does not start is a fault.
        load_extras: If all else is sound, import each installed extra, which takes seconds.
    """
    checks: dict[str, Callable[[], Finding]] = {
        "system": _system,
        "libraries": packages.libraries,
        "onnxruntime": _onnxruntime,
        "threads": _threads,
        "decoders": _decoders,
        "model": partial(_model, model, provider),
        "locator": _locator,
    }
    found = {name: _run(check) for name, check in checks.items()}
    # The extras build on the same libraries, so they would only repeat a fault.
    load = load_extras and Checkup(found).ok
    found |= {name: _run(partial(packages.extra, name, load=load)) for name in extras.EXTRAS}
    return Checkup(found | {"folders": _run(_folders)})


def _run(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except KdaError as error:
        return Finding("fault", str(error))
    except Exception as error:  # a broken library can raise anything
        return Finding("fault", f"It does not run ({_cause(error)}).")


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300].rstrip('.')}"


def _system() -> Finding:
    facts = {
        "kda": extras.installed_version(extras.DISTRIBUTION),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "executable": sys.executable,
    }
    return Finding("ok", "kda {kda}, Python {python}, {platform}".format(**facts), facts)


def _onnxruntime() -> Finding:
    builds = packages.onnxruntime_builds()
    remedy = packages.onnxruntime_remedy(builds)
    if len(builds) > 1:
        text = f"{' and '.join(sorted(builds))} have overwritten each other's files; {remedy}"
        return Finding("fault", text, {"packages": builds})
    try:
        import onnxruntime

        version, providers = onnxruntime.__version__, onnxruntime.get_available_providers()
    except Exception as error:
        text = f"It does not load ({_cause(error)}); {remedy}"
        return Finding("fault", text, {"packages": builds})
    text = f"{next(iter(builds), 'onnxruntime')} {version}, with {', '.join(providers)}"
    return Finding("ok", text, {"packages": builds, "providers": providers})


def _threads() -> Finding:
    usable, present = usable_cpus(), os.cpu_count()
    text = f"Grading uses {usable} of {present} CPUs by default."
    return Finding("ok", text, {"usable": usable, "present": present})


def _decoders() -> Finding:
    from kda.doctor.decoders import decoders

    return decoders()


def _model(model: ModelPath, provider: str | None) -> Finding:
    import onnxruntime

    from kda.grader import Grader
    from kda.runtime import CUDA

    grader = Grader(model, provider=provider, locate=False)
    facts = {"uid": grader.card.uid, "sha256": grader.sha256, "provider": grader.provider}
    name = "The bundled model" if model is None else os.fspath(model)
    text = f"{name} passes its self-test on {grader.provider}; SHA-256 {grader.sha256}"
    if not provider and grader.provider != CUDA and CUDA in onnxruntime.get_available_providers():
        text += ". CUDA is installed but did not start; check the driver with nvidia-smi."
        return Finding("note", text, facts)
    return Finding("ok", text, facts)


def _locator() -> Finding:
    import numpy as np

    from kda.locator import Locator
    from kda.reading import read
    from kda.synthetic import draw_knee

    joints = Locator.bundled(threads=1).find(read(draw_knee(0, "a", np.random.default_rng(0))))
    if len(joints) != 1:
        return Finding("fault", f"It finds {len(joints)} knees in a drawing of one; reinstall kda.")
    return Finding("ok", "It finds the knee in a drawing.")


def _folders() -> Finding:
    from kda.files import cache_folder, data_folder

    folders = {"data": data_folder(), "cache": cache_folder()}
    facts = {name: str(folder) for name, folder in folders.items()}
    text = "Sets are in {data}, and the cache in {cache}.".format(**facts)
    if locked := [f"KDA_{name.upper()}" for name in folders if obstacle(folders[name])]:
        text += f" Grading needs neither; to store there, point {' and '.join(locked)} at a "
        return Finding("note", text + "folder that you can write.", facts)
    return Finding("ok", text, facts)
