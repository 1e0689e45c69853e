"""A directory cannot stop its files from being edited, so publication does: one version has one content."""

from flows.language.catalog.lookup import PINS
from flows.language.findings import Finding
from flows.models.flow import VersionFile
from flows.publishing.batch import Candidate


def check_pins(candidate: Candidate) -> None:
    for name in candidate.compilation.files if candidate.compilation and candidate.file.identity else ():
        if name.startswith(f"{PINS}/"):
            _, namespace, version, _ = name.split("/")
            pinned = VersionFile.objects.filter(version__flow__tenant__slug=candidate.key[0])
            if pinned.filter(name__startswith=f"{PINS}/{namespace}/{version}/").exclude(name=name).exists():
                problem = f"{namespace} {version} has changed since a flow pinned it; give the change a new version"
                candidate.findings.append(Finding(1, 1, f"unsupported: {problem}"))
