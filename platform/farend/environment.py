"""Settings read from the environment, with errors that name the variable."""

import math
import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from ipaddress import ip_network
from pathlib import Path
from typing import Any, TypeVar

import environ
from django.core.exceptions import ImproperlyConfigured

from farend import home

T = TypeVar("T")

SIZE_UNITS = {"": 1, "B": 1, "KB": 10**3, "MB": 10**6, "GB": 10**9, "KIB": 2**10, "MIB": 2**20, "GIB": 2**30}
SWITCHES = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}
# A server that has gone without closing its connections is noticed in about 15 seconds.
POSTGRES_OPTIONS = {
    "application_name": "farend",
    "connect_timeout": 5,
    "prepare_threshold": 5,  # Django would turn prepared statements off. Its own cursors never use them.
    "keepalives_idle": 5,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}


def read(name: str, default: T, parse: Callable[[str], T], expected: str) -> T:
    text = os.environ.get(name, "").strip()
    if not text:
        return default
    try:
        return parse(text)
    except (KeyError, ValueError):
        raise ImproperlyConfigured(f"{name} is {text!r}; expected {expected}") from None


def directories(text: str) -> list[Path]:
    return [Path(part).expanduser().absolute() for part in text.split(os.pathsep) if part]


def networks(text: str) -> list[str]:
    return [str(ip_network(part)) for part in text.replace(",", " ").split()]


def size(name: str, default: int) -> int:
    def parse(text: str) -> int:
        digits = re.split(r"\D", text)[0]
        return int(_positive(digits)) * SIZE_UNITS[text.removeprefix(digits).strip().upper()]

    return read(name, default, parse, "a size such as 512KiB or 10MiB")


def seconds(name: str, default: float) -> float:
    return read(name, default, lambda text: _positive(text.removesuffix("s")), "a number of seconds above 0")


def count(name: str, default: int) -> int:
    return read(name, default, lambda text: int(_positive(int(text))), "a whole number above 0")


def percent(name: str, default: float) -> float:
    def parse(text: str) -> float:
        if (number := _positive(text.removesuffix("%"))) > 100:
            raise ValueError(text)
        return number

    return read(name, default, parse, "a percentage above 0, up to 100")


def switch(name: str, default: bool) -> bool:
    return read(name, default, lambda text: SWITCHES[text.lower()], "true or false")


def choice(name: str, *options: str) -> str:
    """One of the options, in any letter case. The first is the default."""
    known = {option.lower(): option for option in options}
    return read(name, options[0], lambda text: known[text.lower()], "one of " + ", ".join(options))


def database() -> dict[str, Any]:
    url = os.environ.get("DATABASE_URL", "").strip()
    scheme = url.partition("://")[0]
    config: dict[str, Any]
    if not url:
        config = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(home.sqlite_file())}
    elif scheme in ("postgres", "postgresql", "sqlite"):
        config = environ.Env.db_url_config(url)
    else:
        raise ImproperlyConfigured("DATABASE_URL must look like postgres://USER:PASSWORD@HOST:5432/DATABASE")

    if config["ENGINE"].endswith("sqlite3"):
        config["OPTIONS"] = {
            # A transaction that starts as a reader fails at once, without waiting, when it meets a writer.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "cached_statements": 512,
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=67108864; "
                # Otherwise every batch of rows opens a temporary file to be able to undo itself.
                "PRAGMA temp_store=MEMORY; PRAGMA cache_size=-16000"
            ),
        }
    elif find_spec("psycopg"):
        config["ENGINE"] = "farend.postgresql"
        config["OPTIONS"] = POSTGRES_OPTIONS | config.get("OPTIONS", {})
    else:
        raise ImproperlyConfigured('DATABASE_URL names PostgreSQL, which needs an extra: pip install ".[postgres]"')
    return {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True, **config}


def _positive(text: str | int) -> float:
    number = float(text)
    if not 0 < number < math.inf:
        raise ValueError(text)
    return number
