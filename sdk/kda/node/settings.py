"""The node's settings, from keywords or a TOML file."""

import os
import ssl
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from kda.errors import UsageError
from kda.node.addresses import Caller, Destination, check_title, is_loopback
from kda.node.state import FOLDERS

MEGABYTE = 10**6
DAY = 86_400

_SHORTEST_TOKEN = 16
_PATH_KEYS = {"state", "watch", "out", "model", "token_file", "certificate", "key", "authority"}

_Path = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
_Port = Annotated[int, Field(ge=0, lt=2**16)]
_Count = Annotated[int, Field(ge=1)]
_Amount = Annotated[float, Field(ge=0, le=10**9)]
_Positive = Annotated[float, Field(gt=0, le=10**9)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Tls(_Table):
    """PEM files for TLS 1.2 or later.

    Attributes:
        certificate: Ours. A listener needs one.
        key: Its private key, unless `certificate` holds that too.
        authority: Who must have signed the peer's certificate. A listener without one asks for no
            certificate; a sender without one trusts the system's authorities.
    """

    certificate: _Path | None = None
    key: _Path | None = None
    authority: _Path | None = None

    def context(self, *, listening: bool) -> ssl.SSLContext:
        """Load the files, or raise `UsageError`."""
        if listening and not self.certificate:
            raise UsageError("A listener's TLS table needs a certificate.")
        purpose = ssl.Purpose.CLIENT_AUTH if listening else ssl.Purpose.SERVER_AUTH
        try:
            context = ssl.create_default_context(purpose, cafile=self.authority)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            files = ", ".join(str(path) for _, path in self if path)
            cause = error.strerror
            if "PEM lib" in str(cause):
                cause = "they must hold a certificate and its unencrypted private key, as PEM"
            raise UsageError(f"Cannot load the TLS files {files}: {cause}.") from error
        if self.authority:
            context.verify_mode = ssl.CERT_REQUIRED
        return context


class Settings(_Table):
    """Everything that a node can be told. `docs/serve.md` describes each key.

    Raises:
        UsageError: A value cannot be used, or the whole would be unsafe.
    """

    state: _Path
    watch: _Path | None = None
    out: _Path | None = None
    send: Annotated[Destination, PlainValidator(lambda v: Destination.parse(str(v)))] | None = None
    ae_title: Annotated[str, AfterValidator(check_title)] = "KDA"

    model: _Path | None = None
    locate: bool | None = None
    provider: str | None = None
    threads: _Count | None = None

    dicom_host: str = "127.0.0.1"
    dicom_port: _Port = 11112
    allow: tuple[Annotated[Caller, PlainValidator(lambda v: Caller.parse(str(v)))], ...] = ()
    http_host: str = "127.0.0.1"
    http_port: _Port = 8104
    token_file: _Path | None = None
    dicom_tls: Tls | None = None
    http_tls: Tls | None = None
    send_tls: Tls | None = None

    max_megabytes: _Positive = 256
    max_pixels: _Count = 64_000_000
    max_associations: _Count = 16
    max_http_connections: _Count = 32
    max_queue: _Count = 10_000
    min_free_megabytes: _Amount = 1000
    full_wait_seconds: _Amount = 5
    idle_seconds: _Positive = 60
    grade_seconds: _Positive = 120
    answer_seconds: _Amount = 60
    settle_seconds: _Amount = 2
    incomplete_seconds: _Amount = 60
    max_backoff_seconds: _Positive = 60
    keep_films_days: _Amount = 7
    keep_results_days: _Positive = 30

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            text = fault["msg"].removeprefix("Value error, ")
            raise UsageError(f"The setting {key} is wrong: {text}.") from None

    @classmethod
    def load(cls, file: str | os.PathLike[str] | None = None, **overrides: Any) -> Self:
        """Read a TOML file, whose paths start from its own folder. An override of None is none."""
        values = _read(Path(file)) if file else {}
        values |= {key: value for key, value in overrides.items() if value is not None}
        if "state" not in values:
            raise UsageError("The node needs a folder of its own; give one with --state DIR.")
        return cls(**values)

    @property
    def max_bytes(self) -> int:
        """The size of the largest input."""
        return int(self.max_megabytes * MEGABYTE)

    def token(self) -> str | None:
        """Read the HTTP token, or raise `UsageError`."""
        if self.token_file is None:
            return None
        try:
            token = self.token_file.read_text(encoding="latin-1").strip()
        except OSError as error:
            raise UsageError(f"Cannot read {self.token_file}: {error.strerror}.") from error
        if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
            raise UsageError(
                f"{self.token_file} must hold one line of {_SHORTEST_TOKEN} or more ASCII "
                "characters; make one with `openssl rand -hex 24`."
            )
        return token

    @model_validator(mode="after")
    def _check_safety(self) -> Self:
        if not is_loopback(self.dicom_host) and not self.allow:
            raise UsageError(
                f"DICOM on '{self.dicom_host}' needs an allow-list; add --allow AE@ADDRESS."
            )
        if not is_loopback(self.http_host) and not self.token_file:
            raise UsageError(f"HTTP on '{self.http_host}' needs a token; add --token-file FILE.")
        for name, folder in (("state", self.state), ("out", self.out)):
            if self.watch and folder and folder.is_relative_to(self.watch):
                raise UsageError(f"The {name} folder must lie outside the watched folder.")
        for name, folder in (("watched", self.watch), ("out", self.out)):
            if folder and any(folder.is_relative_to(self.state / own) for own in FOLDERS):
                raise UsageError(f"The {name} folder must not be one that the node cleans.")
        return self


def _read(file: Path) -> dict[str, Any]:
    try:
        return _anchored(tomllib.loads(file.read_text(encoding="utf-8-sig")), file.parent)
    except OSError as error:
        raise UsageError(f"Cannot read the settings in {file}: {error.strerror}.") from error
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.") from error


def _anchored(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    anchored = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if isinstance(value, dict):
            value = _anchored(value, folder)
        elif key in _PATH_KEYS and isinstance(value, str):
            value = folder / Path(value).expanduser()
        anchored[key] = value
    return anchored
