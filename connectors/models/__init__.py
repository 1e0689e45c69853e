from connectors.models.catalog import Artifact
from connectors.models.connection import Connection, Grant, Turns
from connectors.models.trigger import TriggerState

__all__ = ["Artifact", "Connection", "Grant", "TriggerState", "Turns"]
