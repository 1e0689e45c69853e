"""Publication: the one way by which a flow goes live, for the command, the admin and the demo alike."""

from collections.abc import Callable, Sequence

from flows.checking.batch import Candidate, Refused, count_errors
from flows.checking.checks import Publisher, check
from flows.checking.published import Overtaken, Published
from flows.checking.sources import FlowFile
from flows.publishing.canaries import PERCENTS, check_canaries
from flows.publishing.notices import add_notices
from flows.publishing.storage import Outcome, store


def publish(
    files: Sequence[FlowFile],
    publisher: Publisher,
    canary: int | None = None,
    guard: Callable[[Published], None] | None = None,
) -> list[Outcome]:
    """Make all of `files` live, or canaries for this percentage. Or else raise Refused and change nothing.

    `guard` may raise to stop it. The versions that it has read still hold when the reference moves.
    """
    if canary is not None and canary not in PERCENTS:
        raise ValueError("a canary gets from 1 to 99 percent of the traffic")
    while True:
        published = Published()
        if guard:
            guard(published)
        candidates = check(files, publisher, published)
        if canary:
            check_canaries(candidates, published)
        _run_tests(candidates, published)
        if count_errors(candidates):
            raise Refused(candidates)
        add_notices(candidates, published)
        try:
            return store(candidates, published, publisher.name, canary)
        except Overtaken:
            continue


def _run_tests(candidates: Sequence[Candidate], published: Published) -> None:
    if any(candidate.passed.program and candidate.passed.program.tests for candidate in candidates):
        from flows.testing import flow_set, verify  # the engine, which nothing else here needs

        for result in verify.run_tests(candidates, flow_set.live_in(published)):
            result.candidate.findings += result.findings
