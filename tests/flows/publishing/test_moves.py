import pytest

from flows.checking.batch import Refused
from flows.checking.checks import Publisher
from flows.models import Flow
from flows.publishing.moves import CannotMove, rollback, unpublish
from tests.flows.publishing.flow_texts import flow, library

pytestmark = pytest.mark.database

ANA = Publisher("ana")


def named(name):
    return Flow.objects.get(name=name)


def test_a_rollback_skips_a_version_that_was_rolled_back(publish):
    publish(flow("a", "compose\n1"))
    publish(flow("a", "compose\n2"))
    rollback(named("a"), ANA)
    publish(flow("a", "compose\n3"))
    rollback(named("a"), ANA)
    assert named("a").live.number == 1
    with pytest.raises(CannotMove, match="no version of acme/a was live before v1"):
        rollback(named("a"), ANA)


def test_a_rollback_keeps_its_pins_although_the_library_is_gone(publish):
    publish(flow("a", "include\nlib"), library("lib"))
    publish(flow("a"))
    unpublish(named("lib"))
    assert rollback(named("a"), ANA).pins == {"lib": 1}


def test_a_rollback_cannot_close_a_cycle(publish):
    publish(flow("a", "call_flow\nb"), flow("b"))
    publish(flow("a"), flow("b", "call_flow\na"))
    with pytest.raises(Refused):
        rollback(named("a"), ANA)
    assert named("a").live.number == 2


def test_a_flow_stays_published_while_another_calls_it(publish):
    publish(flow("a", "fork\nb"), flow("b"))
    with pytest.raises(CannotMove, match="acme/b is called by a"):
        unpublish(named("b"))
    unpublish(named("a"))
    unpublish(named("b"))
    assert not Flow.objects.filter(live__isnull=False).exists()


def test_an_unpublished_flow_comes_back_by_a_versions_number(publish):
    publish(flow("a"))
    unpublish(named("a"))
    with pytest.raises(CannotMove, match="--to"):
        rollback(named("a"), ANA)
    rollback(named("a"), ANA, number=1)
    assert named("a").live.number == 1


def test_a_rollback_cannot_take_the_files_of_another_flow(publish):
    publish(flow("a", front="files: { dir: inbox }"))
    publish(flow("a"), flow("b", front="files: { dir: inbox }"))
    with pytest.raises(Refused) as refused:
        rollback(named("a"), ANA)
    assert "`b` takes such files" in refused.value.candidates[0].findings[0].message
