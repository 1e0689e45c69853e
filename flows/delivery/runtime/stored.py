"""What a node has in its snapshot, for a command or a page that needs it of one flow or tenant."""

from connectors.connections.stored import load_connections, unmet
from flows.delivery.runtime.snapshot import ReadyFlow, load_version, mask_rules
from flows.delivery.runtime.versions import BrokenVersion
from flows.message.body import DEFAULT_OPTIONS
from flows.message.masking import Masker
from flows.models import Flow
from tenants.directory import view_of
from tenants.models import Tenant


def runnable(flow: Flow) -> ReadyFlow:
    """The live version, as a node would load it. Raises BrokenVersion, which says why a node could not."""
    if flow.live_id is None:
        raise BrokenVersion("the flow is not published")
    ready = load_version(view_of(flow.tenant), flow.live_id)
    if ready.program.connections and (
        why := unmet(ready.tenant.slug, ready.program.connections, *load_connections({}))
    ):
        raise BrokenVersion(why)
    return ready


def masker_of(slug: str) -> Masker:
    """Hides the tenant's secret config values, of which a far end's address may be one."""
    tenant = Tenant.objects.filter(slug=slug).first()
    return Masker(mask_rules(frozenset(), view_of(tenant).secrets if tenant else (), DEFAULT_OPTIONS))
