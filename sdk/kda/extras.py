"""kda's optional parts: what each needs, and the command that installs it.

The commands name the libraries themselves. kda is on no package index, so a command that named it
could fetch a stranger's package, and one that named a folder would need a checkout.
"""

import importlib.util
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata

from kda.errors import ExtraError

DISTRIBUTION = "kda-sdk"
EXTRAS = ("report", "serve", "train")

_BROUGHT_BY = {"starlette": "fastapi", "onnx_ir": "onnxscript"}


def requirements(extra: str | None = None) -> dict[str, str]:
    """What an extra adds, or with None what the plain install needs, by package name."""
    try:
        lines = metadata.requires(DISTRIBUTION) or []
    except metadata.PackageNotFoundError:  # as in a frozen program
        return {}
    found = {}
    for line in lines:
        requirement, _, marker = line.partition(";")
        named = re.search(r"""extra == ['"](\w+)""", marker)
        if (named and named[1]) == extra:
            found[re.split(r"[^\w.-]", requirement)[0]] = requirement.strip()
    return found


def module_of(package: str) -> str:
    """The name under which an extra's package is imported."""
    return "sklearn" if package == "scikit-learn" else package.replace("-", "_")


def installed_version(package: str) -> str | None:
    """None if the package is absent."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def pip_command(verb: str, *requirements: str) -> str:
    """A shell command for this very environment. One made by uv has no pip."""
    python = shlex.quote(sys.executable) if os.name == "posix" else _quoted(sys.executable)
    listed = " ".join(map(_quoted, requirements))
    if importlib.util.find_spec("pip") is None and shutil.which("uv"):
        return f"uv pip {verb} --python {python} {listed}"
    return f"{python} -m pip {verb}{' -y' if verb == 'uninstall' else ''} {listed}"


def install_command(extra: str) -> str:
    """The shell command that adds an extra."""
    return pip_command("install", *requirements(extra).values())


@contextmanager
def needing(*extras: str) -> Iterator[None]:
    """Turn a failed import in the block into an `ExtraError`, if one of these extras mends it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if isinstance(error, ExtraError) and error.extra in extras:
            raise
        module = str(error.name).partition(".")[0]
        for extra in extras:
            if _BROUGHT_BY.get(module, module) in map(module_of, requirements(extra)):
                raise ExtraError(extra, install_command(extra), module) from None
        raise


def _quoted(word: str) -> str:
    """Double quotes hide `>` from sh, cmd and PowerShell alike."""
    return f'"{word}"' if re.search(r"[ <>\[]", word) else word
