"""Bindings in Python: the standard ones, and those that the operator installed under an entry point."""

import inspect
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from connectors.bindings.base import Binding
from flows.language.catalog.lookup import Unsupported
from flows.language.catalog.model import Manifest, Package

GROUP = "farend.connectors"
STANDARD = Path(__file__).parent.parent / "standard"
MANIFEST = "manifest.yaml"
STANDARD_NAMES = frozenset(path.parent.name for path in STANDARD.glob(f"*/{MANIFEST}"))
OUR_NAMES = STANDARD_NAMES | {"farend"}


@cache
def plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=GROUP) if point.name not in OUR_NAMES}


def manifest_file(name: str) -> Path | None:
    """The manifest that comes with the code of this name. Raises Unsupported."""
    if name in STANDARD_NAMES:
        path = STANDARD / name / MANIFEST
    elif found := _binding_class(name):
        path = Path(inspect.getfile(found)).parent / getattr(found, "manifest_file", MANIFEST)
    else:
        return None
    return path if path.is_file() else None


def bindings(content: Manifest | Package) -> dict[str, Binding]:
    if isinstance(content, Package):
        return {}
    try:
        found = _binding_class(content.name)
    except Unsupported as error:
        return {"python": _Broken(content, str(error))}
    return {"python": found(content)} if found else {}


@cache
def _binding_class(name: str) -> type[Binding] | None:
    if name in STANDARD_NAMES:
        has_code = (STANDARD / name / "__init__.py").is_file()
        return getattr(import_module(f"connectors.standard.{name}"), "Connector", None) if has_code else None
    if name not in plugins():
        return None
    try:
        found = plugins()[name].load()
    except Exception as error:
        missing = error.name if isinstance(error, ImportError) and error.name else plugins()[name].value
        problem = f"the code of the connector `{name}` cannot be loaded ({type(error).__name__}: {missing})"
        raise Unsupported(problem) from error
    if not (isinstance(found, type) and issubclass(found, Binding)):
        raise Unsupported(f"the entry point of the connector `{name}` is not a subclass of Binding")
    return found


class _Broken(Binding):
    """Code that cannot be loaded stops the flows that use it, and nothing else."""

    def __init__(self, manifest: Manifest, reason: str) -> None:
        super().__init__(manifest)
        self.reason = reason

    def unsupported(self, name: str) -> str:
        return self.reason
