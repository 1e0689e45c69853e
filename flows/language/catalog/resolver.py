"""Resolves each namespace once for a flow and all that it includes or calls, and notes what to pin."""

import json
import re
from collections.abc import Callable, Collection, Sequence

from flows.language.catalog.lookup import PINS, Catalog, ConnectionFacts, Unsupported, pin_name
from flows.language.catalog.model import Entry, Manifest, Package, Version
from flows.language.expressions.compiler import Filter
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.readers.base import Invalid, either
from flows.language.source import Extent, Source

_DOTTED_CALL = re.compile(r"(?<![\w.$])([a-z][a-z0-9_]*+)\.[a-z][a-z0-9_]*+ *\(")


class Resolver:
    """Every method raises Invalid."""

    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        self._catalog = catalog
        self._entries: dict[str, Entry] = {}
        self._defaults: dict[str, str] = {}
        self.used: set[tuple[str, str]] = set()

    def entry(self, namespace: str, wanted: Version | None = None) -> Entry:
        """The newest version that satisfies `wanted`, unless another part of the flow has fixed one."""
        if namespace not in self._entries:
            try:
                self._entries[namespace] = self._newest(namespace, wanted)
            except Unsupported as error:
                raise unsupported(str(error)) from error
        entry = self._entries[namespace]
        if wanted and not entry.content.version.satisfies(wanted):
            raise unsupported(
                f"this needs {namespace} {_range(wanted)}, but the flow that leads here has {entry}; "
                "one version serves them all, so give both the same `requires`"
            )
        return entry

    def _newest(self, namespace: str, wanted: Version | None) -> Entry:
        catalog = self._catalog()
        versions = sorted(catalog.versions(namespace))
        if not versions:
            hint = suggestion(namespace, catalog.namespaces()) or f"; {catalog.advice}"
            raise Unsupported(f"the catalog has no `{excerpt(namespace)}`{hint}")
        fitting = [version for version in versions if wanted is None or version.satisfies(wanted)]
        if wanted and not fitting:
            there = ", ".join(map(str, versions[-5:]))
            raise Unsupported(f"this needs {namespace} {_range(wanted)}, and the catalog has version {there}")
        return catalog.entry(namespace, fitting[-1])

    def connector(self, name: str) -> Entry:
        entry = self.entry(name)
        if not isinstance(entry.content, Manifest):
            raise Invalid(f"`{name}` is a package of filters, and no connector")
        return entry

    def filters(self, source: Source) -> dict[str, Filter]:
        """The filters of the packages that a text seems to call. What is wrong with one is reported there."""
        filters: dict[str, Filter] = {}
        calls = {found[1]: found for found in _DOTTED_CALL.finditer(source.text)}
        for namespace in sorted(calls.keys() & set(self._catalog().namespaces())) if calls else ():
            try:
                package = self.entry(namespace).content
            except Invalid as error:
                source.error(Extent(*calls[namespace].span(1)), str(error))
            else:
                if isinstance(package, Package):
                    filters |= {f"{namespace}.{name}": each for name, each in package.filters.items()}
        return filters

    def connection(self, entry: Entry, name: str | None, scopes: Collection[str], member: str = "") -> ConnectionFacts:
        """The connection of this name, or the default, if it can serve the action or trigger `member`."""
        manifest, catalog = entry.manifest, self._catalog()
        known = catalog.connections(manifest.name)
        chosen = name or catalog.pinned_default(manifest.name)
        if known is None:
            facts = ConnectionFacts(chosen or "", manifest.version.major)
        else:
            facts = _choose(manifest, known, chosen)
            _check(manifest, facts, scopes)
            if member:
                _check_binding(entry, facts, member)
        if name is None:
            self._defaults[manifest.name] = facts.name
        if facts.name:
            self.used.add((manifest.name, facts.name))
        return facts

    def pins(self) -> dict[str, bytes]:
        """Files for the version to keep, under names that no flow can use."""
        files = {pin_name(entry): entry.bundle for entry in self._entries.values()}
        if files:
            index = {"entries": sorted(files), "defaults": self._defaults, "connections": sorted(self.used)}
            files[PINS] = json.dumps(index, sort_keys=True).encode()
        return files


def unsupported(reason: str) -> Invalid:
    return Invalid(f"unsupported: {reason}")


def _range(wanted: Version) -> str:
    return f"version {wanted} or a later {wanted.major}.x"


def _choose(manifest: Manifest, known: Sequence[ConnectionFacts], name: str | None) -> ConnectionFacts:
    names = [facts.name for facts in known]
    add = f"`farend connection add TENANT {manifest.name} {name or 'NAME'}` adds one"
    if name:
        if name not in names:
            hint = suggestion(name, names) or f"; {add}"
            raise unsupported(f"the tenant has no connection `{excerpt(name)}` to `{manifest.name}`{hint}")
        return known[names.index(name)]
    fitting = [] if name == "" else [facts for facts in known if facts.default] or list(known)
    if len(fitting) > 1:
        raise unsupported(
            f"the default connection to `{manifest.name}` is ambiguous, since there are {either(names, 'and')}; "
            "name one with `connection`, or make one the default"
        )
    if not fitting and manifest.needs_connection:
        raise unsupported(f"the tenant has no connection to `{manifest.name}`; {add}")
    return fitting[0] if fitting else ConnectionFacts("", manifest.version.major)


def _check(manifest: Manifest, facts: ConnectionFacts, scopes: Collection[str]) -> None:
    it = f"the connection `{facts.name}`" if facts.name else f"`{manifest.name}` has no connection, so it"
    if facts.major != manifest.version.major:
        raise unsupported(
            f"{it} was made for version {facts.major} of `{manifest.name}`, not for {manifest.version}; "
            f"add `requires: {{ {manifest.name}: {facts.major} }}` to the frontmatter, or make a new connection"
        )
    needed = (name for name, field in manifest.connection.items() if field.required and field.default is None)
    if missing := [name for name in needed if name not in facts.fields]:
        raise unsupported(f"{it} is missing the field {either(missing, 'and')}")
    if missing := [scope for scope in dict.fromkeys((*manifest.auth.scopes, *scopes)) if scope not in facts.scopes]:
        raise unsupported(f"{it} is missing the scope {either(missing, 'and')}")
    if facts.problem:
        raise unsupported(f"{it} cannot be used: {facts.problem}")


def _check_binding(entry: Entry, facts: ConnectionFacts, member: str) -> None:
    triggers = entry.manifest.triggers
    if member not in entry.manifest.actions and member in triggers and triggers[member].kind == "external":
        return
    binding = entry.binding(facts.binding)
    if binding is None:
        kind = f" of kind {facts.binding}" if facts.binding else ""
        raise unsupported(f"{entry} has no binding{kind}; `farend connector add MANIFEST --binding FILE` adds one")
    if reason := binding.unsupported(member):
        raise unsupported(reason)
    if binding.needs_base_url and not facts.has_base_url:
        raise unsupported(f"the binding of {entry} has no `base_url`, so it needs a connection with `--base-url`")
