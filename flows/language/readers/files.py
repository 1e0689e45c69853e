"""The `files` key: which files a flow takes, and when."""

import re

from flows.language.nodes import Node
from flows.language.program import Files
from flows.language.readers.base import Invalid, Key, Reader, Type, table, unexpected
from flows.language.readers.plain import DURATION, choice, list_of, matching, text_of


def _directory(node: Node, _: Reader) -> str:
    expected = "a path inside the tenant's folder, such as inbox or partners/acme"
    parts = text_of(node, expected).removesuffix("/").split("/")
    if not all(re.fullmatch(r"[^\\{}\x00-\x1f\x7f]+", part) and len(part.encode()) < 256 for part in parts):
        raise unexpected(node, expected)
    if ".." in parts:
        raise unexpected(node, expected)
    return "/".join(part for part in parts if part != ".") or "."


FILES_KEYS = table(
    Key("dir", Type("path", _directory), "The directory, inside the tenant's folder.", required=True),
    Key(
        "pattern",
        list_of(matching("pattern", r"[^/\\\[\]{}\x00-\x1f]{1,100}", 'a name with * and ?, such as "*.csv"')),
        "The names to take, in any letter case. `*` is any text, and `?` one character.",
        default="*",
    ),
    Key("settle", DURATION, "How long a file must stay unchanged before it is taken.", default="2s"),
    Key(
        "marker",
        matching("ending", r"[._-][\w.-]{0,30}\w", "an ending such as .ok, for orders.csv.ok or orders.ok"),
        "An ending such as `.ok`. Then `a.csv` is taken when `a.csv.ok` or `a.ok` appears, and not before.",
    ),
    Key("each", choice("file", "row"), "What a message is: a file, or a row of a table or JSON Lines.", default="file"),
)


def _files(node: Node, reader: Reader) -> Files:
    values = reader.read_map(node, FILES_KEYS)
    if "marker" in values and "settle" in node.entries:
        raise Invalid("a file is taken when its `marker` appears, so `settle` has no use", node.entries["settle"].key)
    if "pattern" in node.entries and node.entries["pattern"].value.value == []:
        raise Invalid("the list is empty, so no file would be taken", node.entries["pattern"].value)
    return Files(values["dir"], values["pattern"], values["settle"], values.get("marker"), values["each"] == "row")


FILES = Type("map", _files, keys=FILES_KEYS)
