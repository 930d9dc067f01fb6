"""Set up `.venv` in this folder, then run the demo or the tests in it. Needs only Python.

python dev.py demo [OPTIONS]
python dev.py test [PYTEST OPTIONS]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TASKS = {"demo": ["-m", "kda_cli", "demo"], "test": ["-m", "pytest"]}


def interpreter() -> str:
    """The Python of `.python-version`, for which every library has a build."""
    version = (ROOT / ".python-version").read_text().strip()
    if sys.version.startswith(f"{version}."):
        return sys.executable
    return shutil.which(f"python{version}") or sys.exit(f"Run this with Python {version}.")


def install() -> None:
    """Install kda with its development tools, unless that was done for these requirements."""
    wanted = b"".join((ROOT / name).read_bytes() for name in (".python-version", "pyproject.toml"))
    stamp = VENV / "installed-from"
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    create = [interpreter(), "-m", "venv", "--clear", VENV]
    print("Installing into .venv. PyTorch is a large download.", file=sys.stderr)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", ".[dev]"]
    if subprocess.call(create) or subprocess.call(pip, cwd=ROOT):
        sys.exit("The installation failed; see the message above.")
    stamp.write_bytes(wanted)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    install()
    sys.exit(subprocess.call([PYTHON, *TASKS[sys.argv[1]], *sys.argv[2:]], cwd=ROOT))
