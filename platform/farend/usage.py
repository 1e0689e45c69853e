"""What `farend --help` and `farend --version` print."""

import ast
import textwrap
from importlib.util import find_spec
from pathlib import Path

APPS = ("farend", "tenants", "flows", "connectors")
OTHERS = "changepassword, check, createsuperuser, dbshell, shell, showmigrations"


def overview() -> str:
    commands = {path.stem: _summary(path) for app in APPS for path in _command_files(app)}
    width = max(map(len, commands)) + 4
    rows = [
        textwrap.fill(summary, 100, initial_indent=f"  {name}".ljust(width), subsequent_indent=" " * width)
        for name, summary in commands.items()
    ]
    return "\n".join(
        [
            "usage: farend COMMAND [ARGUMENTS]",
            "",
            *rows,
            "",
            f"Django's own commands work too: {OTHERS}.",
            "`farend COMMAND --help` says more about each.",
        ]
    )


def version() -> str:
    from importlib import metadata

    return f"farend {metadata.version('farend')}"


def _command_files(app: str) -> list[Path]:
    spec = find_spec(app)
    assert spec and spec.origin
    return sorted(Path(spec.origin).parent.glob("management/commands/[a-z]*.py"))


def _summary(path: Path) -> str:
    """The first sentence of a command's `help`. It is read from the source: importing every command is slow."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Assign(targets=[ast.Name(id="help")], value=ast.Constant(value=str(text))):
                return text.partition(". ")[0].removesuffix(".") + "."
    return f"See `farend {path.stem} --help`."
