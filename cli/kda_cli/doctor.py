"""`kda doctor`."""

import faulthandler
import json

import typer

from kda.errors import SetupError
from kda_cli.options import AsJson, ModelFile, Provider
from kda_cli.printing import plain

_STANDARD_ERROR = 2


def doctor(model: ModelFile = None, provider: Provider = None, as_json: AsJson = False) -> None:
    """Check that this installation can grade, and run a model's self-test."""
    from kda.doctor import examine

    # A library built for a newer CPU ends the process as it loads. This shows which one.
    if not faulthandler.is_enabled():
        faulthandler.enable(_STANDARD_ERROR)
    checkup = examine(model, provider=provider, load_extras=True)
    if as_json:
        print(json.dumps(checkup.to_dict()))
    else:
        for name, finding in checkup.checks.items():
            print(f"{finding.status:<6}{name:<13}{plain(finding.text)}")
    if not checkup.ok:
        raise typer.Exit(SetupError.exit_code)
