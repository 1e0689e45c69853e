from django.urls import path

from flows.api import problems, schema
from flows.api.views import connections, dead_letters, far_ends, flows, journal, publishing, queue, tenants

_IN_A_TENANT = {
    "openapi": tenants.FlowsDocument,
    "audit": tenants.Audit,
    "publish": publishing.Publish,
    "dry-run": publishing.DryRun,
    "compare": publishing.Compare,
    "flows": flows.Flows,
    "flows/<slug:flow>": flows.OneFlow,
    "flows/<slug:flow>/versions": flows.Versions,
    "flows/<slug:flow>/versions/<int:number>": flows.OneVersion,
    "flows/<slug:flow>/promote": publishing.Promote,
    "flows/<slug:flow>/rollback": publishing.Rollback,
    "flows/<slug:flow>/unpublish": publishing.Unpublish,
    "flows/<slug:flow>/pause": queue.Pause,
    "flows/<slug:flow>/resume": queue.Resume,
    "queue": queue.Queue,
    "queue/retry-now": queue.RetryNow,
    "queue/cancel": queue.Cancel,
    "queue/<slug:id>/retry-now": queue.RetryOneNow,
    "queue/<slug:id>/cancel": queue.CancelOne,
    "far-ends": far_ends.FarEnds,
    "far-ends/<int:far_end>/try-now": far_ends.TryNow,
    "journal": journal.Journal,
    "journal/<slug:id>": journal.OneDelivery,
    "correlations": journal.Correlations,
    "dead-letters": dead_letters.DeadLetters,
    "dead-letters/export": dead_letters.Export,
    "dead-letters/retry": dead_letters.RetryGroup,
    "dead-letters/resolve": dead_letters.ResolveGroup,
    "dead-letters/discard": dead_letters.DiscardGroup,
    "dead-letters/<slug:id>": dead_letters.OneDeadLetter,
    "dead-letters/<slug:id>/retry": dead_letters.Retry,
    "dead-letters/<slug:id>/resolve": dead_letters.Resolve,
    "dead-letters/<slug:id>/discard": dead_letters.Discard,
    "connections": connections.Connections,
    "connections/<slug:connector>/<slug:name>": connections.OneConnection,
}

urlpatterns = [
    path("api/v1/schema", schema.serve),
    path("api/v1/tenants", tenants.Tenants.as_view()),
    path("api/v1/tenants/<slug:tenant>", tenants.OneTenant.as_view()),
    *(path(f"api/v1/tenants/<slug:tenant>/{route}", view.as_view()) for route, view in _IN_A_TENANT.items()),
]

handler400 = problems.bad_request
handler404 = problems.no_route
handler500 = problems.failure
