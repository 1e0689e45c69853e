"""The publication form: pasted text, uploaded files, or both."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest

from flows.delivery.versions import stored_file
from flows.language.folder import MAX_NAMED_FILE_SIZE
from flows.language.source import Source
from flows.models.flow import FlowVersion
from flows.publishing.batch import Candidate
from flows.publishing.sources import SUFFIX, FlowFile, from_upload

CONTEXT_LINES = 2


class ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class ManyFilesField(forms.FileField):
    widget = ManyFilesInput

    def clean(self, data: Any, initial: Any = None) -> dict[str, bytes]:
        uploads: list[UploadedFile] = data or []
        contents = {str(upload.name): upload.read(MAX_NAMED_FILE_SIZE + 1) for upload in uploads}
        if len(contents) < len(uploads):
            raise forms.ValidationError("Two of these files have the same name.")
        return contents


class PublicationForm(forms.Form):
    text = forms.CharField(
        label="Flow",
        required=False,
        strip=False,
        widget=forms.Textarea({"class": "fe-editor", "rows": 22, "spellcheck": "false", "wrap": "off"}),
    )
    uploads = ManyFilesField(
        label="Files",
        required=False,
        widget=ManyFilesInput({"class": "fe-upload"}),
        help_text=f"Flows (*{SUFFIX}), and the schemas and stylesheets that they name. All go live, or none.",
    )

    def __init__(self, request: HttpRequest, editing: FlowVersion | None) -> None:
        """The pasted text keeps the files of the version that is being edited, unless uploads replace them."""
        data, files = (request.POST, request.FILES) if request.method == "POST" else (None, None)
        super().__init__(data, files, initial={"text": editing.source if editing else ""})
        self.editing = editing

    def clean(self) -> None:
        if not self.errors and not self.flow_files():
            raise forms.ValidationError(f"Paste a flow, or choose a file whose name ends in {SUFFIX}.")

    def flow_files(self) -> list[FlowFile]:
        text, uploads = self.cleaned_data["text"], self.cleaned_data["uploads"]
        files = [from_upload(name, uploads[name], uploads) for name in uploads if name.lower().endswith(SUFFIX)]
        if text.strip():
            kept = partial(stored_file, self.editing) if self.editing else None
            files.insert(0, from_upload("Pasted text", text, uploads, kept))
        return files


def annotated(candidates: Sequence[Candidate]) -> list[dict[str, Any]]:
    """For each file with findings, the lines that they are on, and a few around them."""
    return [{"label": each.file.label, "lines": list(_excerpt(each))} for each in candidates if each.findings]


def _excerpt(candidate: Candidate) -> Iterator[dict[str, Any]]:
    lines = Source(candidate.file.content).text.split("\n")
    by_line = defaultdict(list)
    for finding in sorted(candidate.findings):
        by_line[finding.line].append(finding)
    around = {line + offset for line in by_line for offset in range(-CONTEXT_LINES, CONTEXT_LINES + 1)}
    for number in sorted(by_line.keys() | (around & set(range(1, len(lines) + 1)))):
        text = lines[number - 1] if number <= len(lines) else ""
        start = end = 0
        if findings := by_line.get(number, []):
            first = findings[0]
            start = first.column - 1
            end = max(first.end_column - 1, start + 1) if first.end_line == number else len(text)
        yield {
            "number": number,
            "before": text[:start],
            "marked": text[start:end],
            "after": text[end:],
            "findings": findings,
        }
