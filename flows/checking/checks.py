"""Holds flow files against the installation that they are meant for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from flows.checking.batch import Candidate, FlowKey, Refused, check_claims, compile_batch, count_errors
from flows.checking.folders import check_folders, check_own_files
from flows.checking.published import Published
from flows.checking.sources import FlowFile
from flows.language.catalog.lookup import PINS
from flows.language.findings import Finding
from flows.models.flow import VersionFile
from tenants.models import ConfigValue, Tenant


@dataclass(frozen=True)
class Publisher:
    """`tenants` are the slugs that they belong to. None is the installation's operator, who belongs to all.

    With `flows`, they may publish no others.
    """

    name: str
    tenants: Collection[str] | None = None
    flows: Collection[str] | None = None


def check(files: Sequence[FlowFile], publisher: Publisher, published: Published) -> list[Candidate]:
    """Run every check but the Test sections, and raise Refused unless all pass."""
    candidates = [Candidate(file) for file in files]
    # Compiling reads the tenant's other flows, and its messages would tell an outsider about them.
    allowed = [candidate for candidate in candidates if _check_membership(candidate, publisher)]
    compile_batch(allowed, published.find, published.catalog)
    for candidate in allowed:
        _check_installation(candidate)
        _check_pins(candidate)
    check_claims(allowed, published.methods)
    if not count_errors(candidates):
        _check_cycles(candidates, published)
        check_folders(candidates)
        check_own_files(candidates, published)
    if count_errors(candidates):
        raise Refused(candidates)
    return candidates


def _check_membership(candidate: Candidate, publisher: Publisher) -> bool:
    identity = candidate.file.identity
    if identity and publisher.tenants is not None and identity.tenant not in publisher.tenants:
        span, what = identity.tenant_span, f"for the tenant `{identity.tenant}`"
    elif identity and publisher.flows is not None and identity.name not in publisher.flows:
        span, what = identity.name_span, f"the flow `{identity.name}`"
    else:
        return True
    candidate.findings.append(Finding.at(span, f"{publisher.name} may not publish {what}"))
    return False


def _check_installation(candidate: Candidate) -> None:
    identity = candidate.file.identity
    if identity is None:
        return
    slug = identity.tenant
    if not Tenant.objects.filter(slug=slug).exists():
        message = f"the tenant `{slug}` is not registered; `farend tenant add {slug}` registers it"
        candidate.findings.append(Finding.at(identity.tenant_span, message))
    if candidate.compilation and (program := candidate.compilation.program):
        present = set(ConfigValue.objects.filter(tenant__slug=slug).values_list("name", flat=True))
        for name, span in program.config.items():
            if name not in present:
                message = f"the config value `{name}` is not set; `farend config set {slug} {name} VALUE` sets it"
                candidate.findings.append(Finding.at(span, message))


def _check_pins(candidate: Candidate) -> None:
    """A directory cannot stop its files from being edited, so publication does: one version has one content."""
    for name in candidate.compilation.files if candidate.compilation and candidate.file.identity else ():
        if name.startswith(f"{PINS}/"):
            _, namespace, version, _ = name.split("/")
            pinned = VersionFile.objects.filter(version__flow__tenant__slug=candidate.key[0])
            if pinned.filter(name__startswith=f"{PINS}/{namespace}/{version}/").exclude(name=name).exists():
                problem = f"{namespace} {version} has changed since a flow pinned it; give the change a new version"
                candidate.findings.append(Finding(1, 1, f"unsupported: {problem}"))


def _check_cycles(candidates: Sequence[Candidate], published: Published) -> None:
    """The compiler sees today's libraries in a live flow, so it misses the calls that its pinned ones make."""
    batch = {candidate.key: candidate for candidate in candidates}
    calls: dict[FlowKey, list[FlowKey]] = {}
    waiting = list(batch)
    while waiting:
        if (key := waiting.pop()) not in calls:
            version = None if key in batch else published.live(key)
            names = batch[key].passed.calls if key in batch else version.calls if version else ()
            calls[key] = [(key[0], name) for name in sorted(names)]
            waiting += calls[key]
    try:
        TopologicalSorter(calls).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"flows may not call one another in a cycle: {' -> '.join(name for _, name in cycle)}"
        culprit = next((batch[key] for key in cycle if key in batch), candidates[0])
        culprit.findings.append(Finding(1, 1, message))
