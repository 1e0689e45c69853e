"""One open file, compiled, with the means to turn offsets into the editor's positions and back."""

from functools import cached_property
from pathlib import Path

from lsprotocol import types

from flows.checking.sources import from_text
from flows.editor.api import describe_finding
from flows.editor.lsp.project import Project
from flows.editor.splices import EditorText, Json
from flows.language.catalog.lookup import Unsupported
from flows.language.catalog.model import ActionSpec, Manifest, Package, TriggerSpec
from flows.language.compiler import compile_flow
from flows.language.drafts import Draft, Sequences
from flows.language.nodes import Node
from flows.language.sections import Section
from flows.language.source import Located

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def _range(range: Json) -> types.Range:
    return types.Range(types.Position(**range["start"]), types.Position(**range["end"]))


class Analysis:
    def __init__(self, path: Path, text: str, project: Project) -> None:
        self.path = path
        self.project = project
        self.file = from_text(path, text)
        self.workspace = project.workspace(self.file)
        self.compilation = compile_flow(text, self.workspace)
        self.document = self.compilation.document
        self.source = self.document.source
        self.sequences = self.compilation.sequences or Sequences([], [], {})
        self._text = EditorText(text)

    def diagnostics(self) -> list[types.Diagnostic]:
        findings = (describe_finding(finding, self._text) for finding in self.compilation.findings)
        return [
            types.Diagnostic(_range(each["range"]), each["message"], _SEVERITIES[each["severity"]], source="farend")
            for each in findings
        ]

    def range(self, where: Located) -> types.Range:
        return _range(self._text.range(self.source.span(where)))

    def offset(self, position: types.Position) -> int:
        starts, end = self.source.line_starts, len(self.source.text)
        if position.line >= len(starts):
            return end
        units = max(0, position.character - (self._text.has_bom and position.line == 0))
        before = self._text.lines[position.line].encode("utf-16-le", "surrogatepass")[: 2 * units]
        return min(starts[position.line] + len(before.decode("utf-16-le", "surrogatepass")), end)

    def section_at(self, offset: int) -> Section:
        sections = [each for outer in self.document.sections for each in (outer, *outer.steps) if each.start <= offset]
        return sections[-1] if sections else self.document.frontmatter

    def draft_of(self, section: Section) -> Draft | None:
        return next((draft for draft in self.sequences.drafts() if draft.section is section), None)

    def sequence_of(self, section: Section) -> list[Draft]:
        return next((steps for steps in self.sequences.each() if any(each.section is section for each in steps)), [])

    @cached_property
    def flows(self) -> dict[str, Path]:
        """The other flows of this tenant."""
        identity = self.file.identity
        near = self.project.flows_near(self.path.parent).items()
        return {
            name: path for (tenant, name), path in near if identity and tenant == identity.tenant and path != self.path
        }

    @cached_property
    def config(self) -> dict[str, Node]:
        """Where each name of `ctx` is declared."""
        entry = self.document.frontmatter.entries.get("config")
        return {node.text: node for node in entry.value.items or [entry.value] if node.text} if entry else {}

    @cached_property
    def catalog(self) -> dict[str, Manifest | Package]:
        """Each namespace at the version that `requires` asks for, without those that are broken."""
        catalog, contents = self.workspace.catalog, {}
        requires = self.document.frontmatter.entries.get("requires")
        wanted = {name: entry.value.text for name, entry in requires.value.entries.items()} if requires else {}
        for name in sorted(catalog.namespaces()):
            try:
                versions = sorted(catalog.versions(name))
                major = wanted.get(name, "").partition(".")[0]
                if fitting := [each for each in versions if str(each.major) == major] or versions:
                    contents[name] = catalog.entry(name, fitting[-1]).content
            except Unsupported:
                continue
        return contents

    def members(self, key: str) -> dict[str, ActionSpec | TriggerSpec]:
        """What the key `action` or `trigger` may name."""
        return {
            f"{namespace}.{name}": spec
            for namespace, content in self.catalog.items()
            if isinstance(content, Manifest)
            for name, spec in (content.actions if key == "action" else content.triggers).items()
        }

    def member_of(self, section: Section) -> ActionSpec | TriggerSpec | None:
        key = "trigger" if section.kind == "frontmatter" else "action"
        return self.members(key).get(section.entries[key].value.text) if key in section.entries else None
