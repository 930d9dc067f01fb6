"""The edge node: receives films, grades them, and delivers the results. Needs a POSIX system."""

import os
from typing import TYPE_CHECKING, Any

from kda.errors import SetupError
from kda.extras import needing
from kda.lazy import on_first_use

if TYPE_CHECKING:
    from kda.node.control import retry, roll_back, switch_model
    from kda.node.running import Node
    from kda.node.settings import Settings

__all__ = ["Node", "Settings", "retry", "roll_back", "switch_model"]

# So that the grading process loads no server.
_find = on_first_use(
    __name__, running="Node", settings="Settings", control="retry roll_back switch_model"
)


def __getattr__(name: str) -> Any:
    if name in __all__ and os.name != "posix":
        raise SetupError("The edge node needs Linux; on this system, use `kda grade`.")
    with needing("serve"):
        return _find(name)
