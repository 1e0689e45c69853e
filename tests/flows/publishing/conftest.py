import itertools

import pytest

from flows.checking.batch import Refused, rendered_findings
from flows.checking.checks import Publisher
from flows.checking.sources import from_paths
from flows.publishing import publish as publishing
from tenants.models import Tenant
from tests.flows.publishing.flow_texts import save


@pytest.fixture
def acme(db):
    return Tenant.objects.create(slug="acme")


@pytest.fixture
def publish(acme, tmp_path):
    """Publishes flows from a folder of their own."""
    numbers = itertools.count()

    def run(*flows, files=(), publisher=None):
        folder = save(tmp_path / str(next(numbers)), *flows)
        for name, text in dict(files).items():
            (folder / name).write_text(text)
        return publishing.publish(from_paths([folder]), publisher or Publisher("ana"))

    return run


@pytest.fixture
def refusal(publish):
    """The findings with which a publication is refused."""

    def run(*flows, **options):
        with pytest.raises(Refused) as refused:
            publish(*flows, **options)
        return "\n".join(rendered_findings(refused.value.candidates))

    return run
