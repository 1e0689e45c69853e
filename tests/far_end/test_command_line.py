import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT, free_port

FLOW = "flow: hello\ntenant: acme\n\n## Step: greet\n```compose\n{ hello: $.name }\n```\n"


def one_line(text):
    assert text.startswith("farend: ") and text.count("\n") == 1, text
    return text


def test_help_and_lint_need_no_installation_and_make_none(new_installation):
    empty = new_installation(migrated=False)
    (empty.folder / "hello.flow.md").write_text(FLOW)
    overview = empty.run("--help").stdout
    assert overview.index("  up ") < overview.index("  publish ") < overview.index("createsuperuser")
    assert "--workers" in empty.run("up", "--help").stdout
    empty.run("lint", "hello.flow.md", real=True)
    assert "farend up" in one_line(empty.refused("tenant", "list"))
    assert not empty.home.exists()


def test_manage_py_is_the_same_command(new_installation):
    site = new_installation()
    subprocess.run([sys.executable, ROOT / "manage.py", "tenant", "add", "acme"], env=site.env, check=True)
    assert [row["slug"] for row in site.run("tenant", "list", "--json").rows()] == ["acme"]


@pytest.mark.database
def test_the_models_match_the_migrations_and_pass_djangos_checks(new_installation):
    site = new_installation()
    assert "No changes" in site.run("makemigrations", "--check", "--dry-run").stdout
    assert "no issues" in site.run("check").stdout


@pytest.mark.database
def test_migrations_that_start_together_make_one_private_home(new_installation):
    site = new_installation(migrated=False)
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda _: site.run("migrate", real=True).stdout, range(2)))
    assert sorted("No migrations to apply" in output for output in outputs) == [False, True]
    assert stat.S_IMODE(site.home.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in site.home.iterdir()} == {0o600}


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["tenants"], "did you mean `farend tenant`"),
        (["tenant"], "add,allow"),
        (["tenant", "add"], "SLUG"),
        (["tenant", "add", "caf\udce9"], "argument 3 is not utf-8"),
        (["up", "--port", "eighty"], "--port"),
        (["up", "--port", "70000"], "between 0 and 65535"),
        (["up", "--workers", "0"], "at least 1"),
    ],
)
def test_a_mistyped_command_gets_one_line(installation, arguments, advice):
    assert advice in one_line(installation.refused(*arguments))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FAREND_MAX_SIZE", "ten"),
        ("FAREND_MAX_SIZE", "2GiB"),
        ("FAREND_LEASE", "0"),
        ("DATABASE_URL", "mysql://u:pw@h/d"),
    ],
)
def test_a_bad_setting_is_named(installation, name, value):
    error = one_line(installation.refused("tenant", "list", env={name: value}))
    assert name in error and "pw" not in error


def test_an_unreachable_database_gets_one_line_without_its_password(installation):
    url = f"postgres://farend:hunter2@127.0.0.1:{free_port()}/farend"
    error = one_line(installation.refused("tenant", "list", env={"DATABASE_URL": url}))
    assert "the database cannot be used" in error and "hunter2" not in error


@pytest.mark.database
def test_a_database_that_is_behind_asks_for_migrate(new_installation):
    site = new_installation()
    site.sql("DELETE FROM django_migrations WHERE app = 'sessions'")
    assert "`farend migrate`" in one_line(site.refused("tenant", "list"))


def test_other_keys_than_the_databases_are_refused(new_installation):
    site = new_installation()
    keys = site.home / "keys.json"
    keys.write_text(keys.read_text()[:40])
    assert "is damaged" in one_line(site.refused("tenant", "list", real=True))
    keys.unlink()
    assert "made with another key" in one_line(site.refused("up", "--port", "0", "--grpc-port", "off"))
    assert "made with another key" in one_line(site.refused("config", "list"))


def test_a_name_with_accents_is_printed_in_an_ascii_locale(new_installation):
    empty = new_installation(migrated=False)
    (empty.folder / "hello.flow.md").write_text(FLOW + "## Test: Zoë\nsend: { name: a }\nexpect_status: 200\n")
    locale = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    assert "Zoë" in empty.run("verify", "hello.flow.md", env=locale, real=True).stdout
