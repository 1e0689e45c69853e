"""PostgreSQL and MariaDB. A statement is the flow's own text, and values reach the server only as bound parameters."""

from collections.abc import Iterator

from connectors.bindings.base import Binding, Context, Input, Polled
from connectors.standard.sql import polling
from connectors.standard.sql.database import PartlyDone
from connectors.standard.sql.sessions import run
from connectors.standard.sql.statements import ENGINES, mistake_in
from connectors.values import Value
from connectors.wire import AnswerLost


class Connector(Binding):
    returns_data = True

    libraries = {"psycopg": "farend[sql]", "asyncmy": "farend[sql]"}
    announces_sending = True

    def mistakes(self, name: str, input: Input) -> Iterator[tuple[str, str]]:
        text, given = input["statement"], input.get("parameters") or {}
        if isinstance(text, str):
            # The engine is a setting of the connection, which publication does not see.
            found = [mistake_in(text, engine, given if isinstance(given, dict) else None) for engine in ENGINES]
            if all(found):
                yield "statement", found[0]

    async def perform(self, action: str, input: Input, context: Context) -> Value:
        try:
            sets, count = await run(context, input["statement"], input["parameters"], writes=action == "execute")
        except PartlyDone as failed:
            if self.manifest.actions[action].errors.classify(failed.code, failed.wider) == "retryable":
                raise AnswerLost(f"the procedure failed, perhaps after a commit of its own: {failed}") from failed
            raise
        return {"rows": sets[0], "count": count} | ({"sets": sets} if len(sets) > 1 else {})

    async def poll(self, trigger: str, input: Input, watermark: Value, context: Context) -> Polled:
        return await polling.poll(input, watermark, context)
