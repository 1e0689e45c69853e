"""What publication refuses in a flow that uses sql or smtp. No server is needed to know it."""

import os

import pytest

from tests.far_end.accounts import add_connection
from tests.far_end.installation import clean_environment

STEP = "flow: f\neffects: [connector]\nconfig: [RECEIVER]\n## Step: run\naction: {}\nwith: {}"
POLL = (
    "flow: f\neffects: [connector]\nconfig: [RECEIVER]\ntrigger: sql.rows\nwith: {}\n## Step: keep\n```compose\n$\n```"
)
NO_TEMPLATE = "`statement` is written out in the flow, and cannot be a template. Write :name in it"


def query(given):
    return STEP.format("sql.query", given)


@pytest.fixture(scope="module")
def tenant(installation):
    tenant = installation.tenant()
    tenant.config("RECEIVER", "unused")
    sql = {"engine": "mariadb", "host": "db.example", "database": "shop", "user": "shop"}
    add_connection(tenant, "sql", "main", settings=sql)
    add_connection(tenant, "smtp", "main", settings={"host": "mail.example"})
    return tenant


@pytest.mark.parametrize(
    ("flow", "reason"),
    [
        (query("""{ statement: "SELECT * FROM t WHERE a = '{{ $.a }}'" }"""), NO_TEMPLATE),
        (query('{ statement: "SELECT 1 {% if $.a %}WHERE b{% endif %}" }'), NO_TEMPLATE),
        (POLL.format('{ statement: "SELECT * FROM {{ ctx.RECEIVER }}", watermark: id }'), NO_TEMPLATE),
        (query('{ statement: "SELECT :name", parameters: { nmae: "{{ $.a }}" } }'), "has no value for :name"),
        (query("""{ statement: "SELECT ':a'", parameters: { a: 1 } }"""), "has no :a outside its quotes"),
        (query('{ statement: "SELECT 1; SELECT 2" }'), "more than one statement"),
        (query("{ statement: begin }"), "cannot begin with BEGIN"),
        (query("""{ statement: "LOAD DATA LOCAL INFILE 'rows' INTO TABLE t" }"""), "works with files"),
        (STEP.format("smtp.send", '{ subject: a, to: "a@example.org; b@example.org" }'), "one address in each text"),
        (STEP.format("smtp.send", "{ subject: a }"), "a mail needs `to`"),
    ],
    ids=lambda value: "" if "\n" in value else value[:30],
)
def test_it_is_refused_with_the_reason(tenant, flow, reason):
    assert reason in tenant.installation.refused("publish", tenant.write(flow))


def test_a_missing_extra_is_refused_with_the_command_that_installs_it(tenant, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules.update(asyncmy=None, aiosmtplib=None)")
    mail = STEP.format("smtp.send", "{ subject: a, to: a@example.org }").replace("flow: f", "flow: g")
    path = {"PYTHONPATH": os.pathsep.join([clean_environment()["PYTHONPATH"], str(tmp_path)])}
    said = tenant.installation.refused("publish", tenant.write(query("{ statement: SELECT 1 }"), mail), env=path)
    assert "pip install 'farend[sql]'" in said and "pip install 'farend[smtp]'" in said
