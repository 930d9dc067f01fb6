"""The checks of what is installed."""

import subprocess
import sys
from importlib import metadata

from kda import extras
from kda.doctor.findings import Finding

_CUDA_PACKAGE = "onnxruntime-gpu"


def libraries() -> Finding:
    """The plain install's libraries, but for onnxruntime, for which other builds may stand in."""
    needed = extras.requirements()
    needed.pop("onnxruntime", None)
    versions = {name: extras.installed_version(name) for name in needed}
    if absent := [needed[name] for name, version in versions.items() if version is None]:
        return Finding("fault", f"Some are missing; run: {_install(*absent)}", versions)
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    return Finding("ok", listed or "No package records are kept here.", versions)


def extra(name: str, *, load: bool) -> Finding:
    """An absent extra is no fault. With `load`, another process imports a present one."""
    absent = [one for one in extras.requirements(name) if not extras.installed_version(one)]
    if absent:
        text = f"Not installed; to add it, run: {extras.install_command(name)}"
        return Finding("note", text, {"missing": absent})
    if load and (modules := list(map(extras.module_of, extras.requirements(name)))):
        command = [sys.executable, "-B", "-P", "-c", f"import {', '.join(modules)}"]
        trial = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if trial.returncode:
            cause = trial.stderr.strip().rpartition("\n")[2] or f"exit code {trial.returncode}"
            return Finding("fault", f"It does not load ({cause[:300]}).", {"missing": absent})
    return Finding("ok", "Installed.", {"missing": absent})


def onnxruntime_builds() -> dict[str, str]:
    """The version of each package that has put its files in the folder `onnxruntime`."""
    return {
        one.name.replace("_", "-"): one.version
        for one in metadata.distributions()
        if "onnxruntime/capi/__init__.py," in (one.read_text("RECORD") or "")
    }


def onnxruntime_remedy(builds: dict[str, str]) -> str:
    """The commands that leave one whole build. The plain one gives way to any other."""
    kept = next((name for name in sorted(builds) if name != "onnxruntime"), "onnxruntime")
    install = _install(f"{kept}[cuda,cudnn]" if kept == _CUDA_PACKAGE else kept)
    if not builds:
        return f"run: {install}"
    return f"run: {extras.pip_command('uninstall', *sorted(builds))} && {install}"


def _install(*requirements: str) -> str:
    return extras.pip_command("install", *requirements)
