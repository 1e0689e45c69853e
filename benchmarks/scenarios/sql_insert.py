"""The meter flow with a committed INSERT in place of its HTTP call. The database servers are those of the tests."""

from collections.abc import Iterator

from benchmarks.messages import reading
from benchmarks.processes import FILES, InvalidRun, NotSetUp
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample
from tests.far_end.databases import Database

ENGINES = {"postgresql": "PostgreSQL", "mariadb": "MariaDB"}


def run(rig: Rig) -> Iterator[Row]:
    for engine in ENGINES:
        database = Database(engine)
        if reason := database.absence:
            raise NotSetUp(reason)
        with database:
            yield _measure(rig, database)


def _measure(rig: Rig, database: Database) -> Row:
    farend, message = rig.install("meter"), reading()
    database.run("CREATE TABLE readings (meter varchar(100), kwh decimal(20, 6), owner varchar(100))")
    farend.command("connection", "add", "bench", "sql", "main", *database.options())
    farend.command("publish", str(FILES / "meter-sql.flow.md"))

    def inserting() -> Sample:
        database.run("TRUNCATE readings")
        journalled = farend.delivered()
        load = farend.door("meter-sql").load(message, rig.seconds)
        [(rows,)] = database.run("SELECT count(*) FROM readings")
        if rows < load.answered:
            raise InvalidRun(f"{load.answered} requests were answered, but the table has {rows} rows.")
        farend.wait_for_journal(journalled + rows)
        return Sample(load.answered / load.seconds, p99_ms=load.p99_ms)

    with farend.running():
        rounds = rig.alternate(inserting, lambda: rig.delivery_rate(farend, "meter", message))
    return Row(f"Meter flow into {ENGINES[database.engine]}", "the meter flow", "0.5x", rounds)
