from flows.models.bulk import BulkJob, DeadLetter
from flows.models.correlation import Correlation
from flows.models.far_end import FarEnd
from flows.models.flow import Flow, FlowVersion, VersionFile
from flows.models.incident import Incident
from flows.models.journal import Decision, Delivery, RefusalCount
from flows.models.message import Effect, Message, QueuedMessage
from flows.models.monitoring import Heartbeat, Rollup
from flows.models.state import ScheduleState, StoredValue

__all__ = [
    "BulkJob",
    "Correlation",
    "DeadLetter",
    "Decision",
    "Delivery",
    "Effect",
    "FarEnd",
    "Flow",
    "FlowVersion",
    "Heartbeat",
    "Incident",
    "Message",
    "QueuedMessage",
    "RefusalCount",
    "Rollup",
    "ScheduleState",
    "StoredValue",
    "VersionFile",
]
