"""A result as DICOM: a TID 1500 structured report and a secondary capture with the overlay."""

from typing import TYPE_CHECKING

from kda.extras import needing
from kda.lazy import on_first_use

if TYPE_CHECKING:
    from kda.dicom_out.objects import Written, write_objects

__all__ = ["Written", "write_objects"]

# The node's main process needs this package, but not highdicom.
__getattr__ = needing("serve")(on_first_use(__name__, objects="Written write_objects"))
