"""The admin's pages for flows and the journal."""

from django.contrib import admin

from flows.admin.flow import FlowAdmin, VersionAdmin
from flows.admin.journal import DeliveryAdmin
from flows.models import Delivery, Flow, FlowVersion

admin.site.register(Flow, FlowAdmin)
admin.site.register(FlowVersion, VersionAdmin)
admin.site.register(Delivery, DeliveryAdmin)
