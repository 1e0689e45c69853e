"""No two flows of a tenant may poll an SFTP server for the same file, since only one would get it."""

import posixpath
from collections.abc import Sequence

from connectors.models.connection import Connection
from flows.checking.batch import Candidate
from flows.checking.folders import compete, live_programs
from flows.language.findings import Finding
from flows.language.program import Program, Trigger

_POLL = "sftp.poll"


def check_polls(candidates: Sequence[Candidate]) -> None:
    for tenant in {candidate.key[0] for candidate in candidates}:
        batch = [(each, each.passed.program) for each in candidates if each.key[0] == tenant]
        programs = [program for _, program in batch if program]
        if not any(map(_poll_of, programs)):
            continue
        programs += live_programs(tenant, "sftp", but={program.name for program in programs})
        accounts = _accounts(tenant)
        polls = {program.name: poll for program in programs if (poll := _poll_of(program))}
        for candidate, _ in batch:
            if (ours := polls.get(candidate.key[1])) is None:
                continue
            for name, theirs in polls.items():
                is_same_place = _place(ours, accounts) == _place(theirs, accounts)
                if theirs is not ours and is_same_place and compete(_patterns(ours), _patterns(theirs)):
                    where = f"`{theirs.written['dir']}` on the same server"
                    message = f"the flow `{name}` takes such files from {where} too; change `dir` or `pattern`"
                    candidate.findings.append(Finding(1, 1, message))


def _poll_of(program: Program) -> Trigger | None:
    return program.trigger if program.trigger and program.trigger.name == _POLL else None


def _accounts(tenant: str) -> dict[str, object]:
    rows = Connection.objects.filter(tenant__slug=tenant, connector="sftp")
    fields = {row.name: row.fields for row in rows}
    return {
        name: (each.get("host", "").lower(), each.get("port", 22), each.get("user")) for name, each in fields.items()
    }


def _place(poll: Trigger, accounts: dict[str, object]) -> tuple[object, str]:
    return accounts.get(poll.connection, poll.connection), posixpath.normpath(str(poll.written["dir"]))


def _patterns(poll: Trigger) -> list[str]:
    given = poll.written.get("pattern", "*")
    return [str(pattern) for pattern in (given if isinstance(given, list) else [given])]
