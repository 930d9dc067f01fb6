"""Install kda as its users do, each time into a new environment outside the checkout.

    python .ci/installs.py [platforms] [wheel] [git] [gpu]

With no name, all but `gpu`, which downloads CUDA's libraries. Needs Linux, and uv as a module.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import venv
from contextlib import chdir
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_MEGABYTES = 500
MOST_WITH_BYTECODE = 550
PLATFORMS = ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "x86_64-pc-windows-msvc")
PYTHON = (ROOT / ".python-version").read_text().strip()

_DRAW = """
from pathlib import Path
from kda.synthetic import write_set
write_set(Path("knees"), "a", per_grade={"test": 2})
"""


def run(*command: str | Path, code: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
    """Run a program, which must end with `code`."""
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=inherited | variables)
    if done.returncode != code:
        words = shlex.join(map(str, command))
        sys.exit(f"{words} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def expect(condition: object, claim: str) -> None:
    """Print a claim that holds, or end with one that does not."""
    if not condition:
        sys.exit(f"Not true: {claim}")
    print(f"ok: {claim}", flush=True)


class Environment:
    """A new virtual environment in the working folder."""

    def __init__(self, *, pip: bool) -> None:
        self._folder = Path("an environment").absolute()
        venv.create(self._folder, with_pip=pip, symlinks=True)
        self.python, self.kda = (self._folder / "bin" / name for name in ("python", "kda"))
        self._pip, self._empty = pip, set(self._folder.rglob("*"))

    def install(self, *arguments: str | Path, **variables: str) -> None:
        """With its own pip if it has one, and else with uv."""
        if self._pip:
            run(self.python, "-m", "pip", "install", *arguments, **variables)
        else:
            run("uv", "pip", "install", "--python", self.python, *arguments, **variables)

    def doctor(self, code: int = 0) -> dict[str, dict]:
        """The findings of `kda doctor`."""
        return json.loads(run(self.kda, "doctor", "--json", code=code).stdout)["checks"]

    def follow(self, advice: str, **variables: str) -> None:
        """Run the command with which one of kda's messages ends."""
        run("sh", "-ec", advice.partition("run: ")[2], **variables)

    def check_size(self) -> None:
        """All that the install added, without and with the bytecode that pip writes."""
        added = {path: path.lstat().st_size for path in set(self._folder.rglob("*")) - self._empty}
        whole = sum(added.values()) // 10**6
        bare = sum(size for path, size in added.items() if "__pycache__" not in path.parts) // 10**6
        expect(bare < MOST_MEGABYTES, f"the plain install adds {bare} MB without bytecode")
        expect(whole < MOST_WITH_BYTECODE, f"it adds {whole} MB with bytecode")

    def check_plain(self) -> None:
        """It grades and evaluates, without torch."""
        expect(not any(self._folder.glob("lib/*/site-packages/torch")), "it has no torch")
        expect(self.doctor()["model"]["status"] == "ok", "kda doctor passes")
        self.check_grading()
        scored = run(self.kda, "evaluate", "./knees", "--split", "test", "--no-locate", "--json")
        expect(json.loads(scored.stdout)["n"] == 10, "it evaluates")
        expect("[train] extra" in run(self.kda, "demo", code=5).stderr, "it names the train extra")

    def check_grading(self) -> None:
        """Grade drawn knees with the bundled model."""
        run(self.python, "-c", _DRAW)
        lines = run(self.kda, "grade", "knees", "--no-locate", "--json").stdout.splitlines()
        expect([json.loads(line)["status"] for line in lines] == ["graded"] * 10, "it grades")


def platforms() -> None:
    """Every dependency has a wheel on each platform, but for the `serve` extra's pyjpegls."""
    for platform in PLATFORMS:
        for options in (["--extra=train"], ["--extra=serve", "--no-binary=pyjpegls"]):
            run(
                *(sys.executable, "-m", "uv", "pip", "compile", ROOT / "pyproject.toml"),
                *("--only-binary=:all:", *options),
                *(f"--python-platform={platform}", f"--python-version={PYTHON}"),
            )
        print(f"ok: wheels for {platform}, Python {PYTHON}", flush=True)


def wheel() -> None:
    """The install with no network of docs/install.md: gather wheels, then use those alone."""
    environment, wheels = Environment(pip=True), Path("wheels").absolute()
    run(environment.python, "-m", "pip", "wheel", f"{ROOT}[serve]", "--wheel-dir", wheels)
    offline = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    environment.install("kda-sdk", **offline)
    environment.check_size()
    environment.check_plain()
    refusal = run(environment.kda, "serve", "--state", "state", code=5).stderr
    environment.follow(refusal, **offline, PIP_COMPILE="0")
    run(environment.python, "-c", "from kda.node import Node; from kda.dicom_out import Written")
    expect(environment.doctor()["serve"]["status"] == "ok", "the advised command adds an extra")


def git() -> None:
    """From the last commit. uv is used if it is on PATH, as its cache may then hold torch."""
    environment = Environment(pip=not shutil.which("uv"))
    # Older pip takes a URL after a name only if it has a host.
    url = ROOT.as_uri().replace("file://", "git+file://localhost")
    environment.install(url)
    environment.check_plain()
    environment.install(f"kda-sdk[train] @ {url}")
    run(environment.kda, "demo", "--out", "demo")
    expect(any(Path("demo").glob("*.onnx")), "the train extra runs kda demo")


def gpu() -> None:
    """The usual mistake, and the way out that `kda doctor` gives."""
    environment = Environment(pip=not shutil.which("uv"))
    environment.install(ROOT)
    environment.install("onnxruntime-gpu")
    environment.follow(environment.doctor(code=5)["onnxruntime"]["text"])
    checks = environment.doctor()
    facts = checks["onnxruntime"]["facts"]
    expect(list(facts["packages"]) == ["onnxruntime-gpu"], "only onnxruntime-gpu is left")
    expect("CUDAExecutionProvider" in facts["providers"], checks["model"]["text"])
    environment.check_grading()


if __name__ == "__main__":
    steps = {step.__name__: step for step in (platforms, wheel, git, gpu)}
    names = sys.argv[1:] or ["platforms", "wheel", "git"]
    if not set(names) <= set(steps):
        sys.exit(__doc__)
    for name in names:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            os.environ |= {"KDA_DATA": f"{folder}/data", "KDA_CACHE": f"{folder}/cache"}
            steps[name]()
