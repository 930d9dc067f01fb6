"""The errors that kda raises. A message names the input, the fault and the remedy."""


class KdaError(Exception):
    """Base of every error below. The command line ends with its `exit_code`."""

    exit_code = 1


class UsageError(KdaError):
    """An option has a value that cannot be used."""

    exit_code = 2


class DataError(KdaError):
    """A labelled set is missing, malformed or ambiguous."""

    exit_code = 3


class ModelError(KdaError):
    """A model file is missing, damaged or not made by kda."""

    exit_code = 4


class SetupError(KdaError):
    """This installation lacks an extra, an execution provider or pretrained weights."""

    exit_code = 5


class ExtraError(SetupError, ModuleNotFoundError):
    """This installation lacks `extra`, which `command` installs."""

    def __init__(self, extra: str, command: str, module: str) -> None:
        super().__init__(f"This needs kda's [{extra}] extra; to install it, run: {command}")
        self.extra, self.command, self.name = extra, command, module

    def __reduce__(self) -> tuple[type[ExtraError], tuple[str | None, ...]]:
        """So that a pool of processes can hand it back."""
        return type(self), (self.extra, self.command, self.name)


class RunError(KdaError):
    """A training run cannot start, resume or be exported."""

    exit_code = 6


class ImageError(KdaError):
    """One input could not be read. `Grader` reports it as the status `error`."""


class RefusalError(ImageError):
    """One input holds nothing that may be graded. `Grader` reports it as `refused`."""
