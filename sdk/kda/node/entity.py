"""The node as a DICOM application entity, for receiving and sending alike."""

from pynetdicom import AE

from kda import marks
from kda.node.settings import Settings


def entity(settings: Settings) -> AE:
    """One with the node's title, implementation and patience, and no presentation context yet."""
    ae = AE(settings.ae_title)
    ae.implementation_class_uid = marks.IMPLEMENTATION_CLASS
    ae.implementation_version_name = marks.implementation_version()
    ae.acse_timeout = settings.idle_seconds
    return ae
