"""The admin's pages for flows and the journal."""

from django.contrib import admin

from connectors.models import Artifact, Connection, TriggerState
from flows.admin.catalog import CatalogAdmin
from flows.admin.connection import ConnectionAdmin, TriggerAdmin
from flows.admin.correlations import CorrelationAdmin
from flows.admin.dead_letters import BulkJobAdmin, DeadLetterAdmin
from flows.admin.far_ends import FarEndAdmin
from flows.admin.flow import FlowAdmin
from flows.admin.journal import DeliveryAdmin
from flows.admin.queue import QueueAdmin
from flows.admin.version import VersionAdmin
from flows.models import BulkJob, Correlation, DeadLetter, Delivery, FarEnd, Flow, FlowVersion, QueuedMessage

admin.site.register(Artifact, CatalogAdmin)
admin.site.register(Connection, ConnectionAdmin)
admin.site.register(TriggerState, TriggerAdmin)
admin.site.register(Flow, FlowAdmin)
admin.site.register(FlowVersion, VersionAdmin)
admin.site.register(Delivery, DeliveryAdmin)
admin.site.register(QueuedMessage, QueueAdmin)
admin.site.register(FarEnd, FarEndAdmin)
admin.site.register(DeadLetter, DeadLetterAdmin)
admin.site.register(BulkJob, BulkJobAdmin)
admin.site.register(Correlation, CorrelationAdmin)
