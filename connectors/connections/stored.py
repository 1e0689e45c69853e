"""From rows to what the compiler and a delivery know of connections. One that is unusable stops no other."""

from collections.abc import Container, Iterable, Mapping

from django.db.models import QuerySet

from connectors.connection import ConnectionView
from connectors.connections.account import Account
from connectors.connections.credentials import StoredCredentials
from connectors.connections.schemes import SCHEMES
from connectors.models.connection import Connection, Grant, Tokens
from flows.language.catalog.lookup import ConnectionFacts
from flows.language.readers.doors import rate_in
from tenants.crypto import UnsealError

ConnectionKey = tuple[str, str, str]
_UNREADABLE = "its credentials cannot be decrypted; enter them again"


def connections() -> QuerySet[Connection]:
    return Connection.objects.select_related("tenant", "grant")


def grant_of(row: Connection) -> Grant | None:
    return getattr(row, "grant", None)


def account_of(row: Connection) -> Account:
    """Raises UnsealError."""
    grant, limit = grant_of(row), rate_in(row.rate_limit) if row.rate_limit else None
    secrets, origins = row.read_secrets(), tuple(row.origins)
    return Account(
        row.pk, row.name, row.auth, row.options, secrets, tuple(row.scopes), origins, limit, grant.pk if grant else None
    )


def secret_names(row: Connection) -> frozenset[str]:
    try:
        return frozenset(row.read_secrets())
    except UnsealError:
        return frozenset()


def problem_of(row: Connection) -> str:
    """Why it cannot be used, if it cannot."""
    grant = grant_of(row)
    try:
        secrets, tokens = row.read_secrets(), grant.read() if grant else Tokens()
    except UnsealError:
        return _UNREADABLE
    for name in SCHEMES[row.auth].required:
        if name not in secrets:
            return f"the secret `{name}` is not set"
    if row.auth != "oauth2" or tokens.access or tokens.refresh:
        return ""
    if grant is None:
        return "" if "token" in secrets else "it needs a `token`, or a `client_id` and a `token_url`"
    if "authorize_url" in row.options:
        return "nobody has pressed Connect on its page in the admin yet"
    return "" if "client_secret" in secrets else "the secret `client_secret` is not set"


def trouble_of(row: Connection) -> str:
    """Its problem, or why its last request for a token failed."""
    grant = grant_of(row)
    return problem_of(row) or (grant.error if grant else "")


def describe(row: Connection) -> dict[str, object]:
    """All that may be shown of it. Of secrets, that is their names."""
    return {
        "tenant": row.tenant.slug,
        **{key: getattr(row, key) for key in ("connector", "name", "default", "auth", "scopes", "options")},
        "fields": row.fields,
        "secrets": sorted(secret_names(row)),
        "base_url": row.base_url or None,
        "rate_limit": row.rate_limit or None,
        "problem": trouble_of(row) or None,
    }


def facts_of(row: Connection) -> ConnectionFacts:
    names, scopes = secret_names(row).union(row.fields), frozenset(row.scopes)
    return ConnectionFacts(
        row.name, row.major, row.default, names, scopes, row.regions, row.binding, bool(row.base_url), problem_of(row)
    )


def view_of(row: Connection) -> ConnectionView:
    """Of a connection that has no problem."""
    account = account_of(row)
    # A client that takes no SSLContext finds the authority beside the certificate.
    secrets = {**account.secrets, **({"ca_cert": row.options["ca_cert"]} if "ca_cert" in row.options else {})}
    return ConnectionView(
        *(row.connector, row.name, row.revision, row.fields, secrets, frozenset(row.scopes)),
        *(row.base_url, row.binding, StoredCredentials(account)),
    )


def load_connections(
    known: Mapping[ConnectionKey, ConnectionView],
) -> tuple[dict[ConnectionKey, ConnectionView], dict[ConnectionKey, str]]:
    """The usable ones by tenant, connector and name, and the problem of each other. Unchanged ones stay as `known`."""
    usable, problems = {}, {}
    for row in connections():
        key = (row.tenant.slug, row.connector, row.name)
        if problem := problem_of(row):
            problems[key] = problem
        else:
            usable[key] = known[key] if key in known and known[key].revision == row.revision else view_of(row)
    return usable, problems


def unmet(
    tenant: str,
    needed: Iterable[tuple[str, str]],
    usable: Container[ConnectionKey],
    problems: Mapping[ConnectionKey, str],
) -> str:
    """Why a flow that needs these connections cannot run, if it cannot."""
    for connector, name in needed:
        if (key := (tenant, connector, name)) not in usable:
            return f"the connection `{name}` to `{connector}` cannot be used: {problems.get(key, 'it was removed')}"
    return ""
