"""The publication form: pasted text, uploaded files, or both, to try out and then to publish."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from unfold.widgets import UnfoldAdminIntegerFieldWidget, UnfoldBooleanWidget

from flows.admin.base import ReadOnlyAdmin, publisher_of
from flows.admin.overwriting import Unconfirmed, require_known
from flows.admin.samples import SampleForm, editor, example_for
from flows.checking.batch import Candidate, Refused, rendered_findings
from flows.checking.checks import Publisher, check
from flows.checking.published import Published
from flows.checking.sources import SUFFIX, FlowFile, from_upload
from flows.delivery.runtime.versions import BrokenVersion, load_program, stored_file
from flows.language.folder import MAX_NAMED_FILE_SIZE
from flows.language.source import Source
from flows.models.flow import Flow, FlowVersion
from flows.publishing.notices import stale_pins
from flows.publishing.publish import publish
from flows.publishing.storage import Outcome
from flows.testing.compare import compare
from flows.testing.dry_run import dry_run
from tenants.access import visible_tenants
from tenants.models import Role

CONTEXT_LINES = 2
COMPARED = 100
# What an empty form shows as a hint.
FIRST_FLOW = """---
flow: hello
tenant: TENANT
---

## Step: greet
```compose
{ hello: $.name }
```"""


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
    text = forms.CharField(label="Flow", required=False, strip=False, widget=editor(25, placeholder=FIRST_FLOW))
    uploads = ManyFilesField(
        label="Files",
        required=False,
        widget=ManyFilesInput({"class": "fe-upload"}),
        help_text=f"Flows (*{SUFFIX}), and the schemas and stylesheets that they name. All go live, or none.",
    )
    live_reads = forms.BooleanField(label="Let reads reach their far ends", required=False, widget=UnfoldBooleanWidget)
    canary = forms.IntegerField(
        label="Canary share (%)",
        required=False,
        min_value=1,
        max_value=99,
        widget=UnfoldAdminIntegerFieldWidget({"placeholder": "All traffic"}),
    )
    # The versions that were live when the page was drawn, and any that the person has since agreed to replace.
    known = forms.RegexField(r"\A\d{1,19}( \d{1,19})*\Z", required=False, widget=forms.HiddenInput)

    def __init__(self, request: HttpRequest, editing: FlowVersion | None) -> None:
        """The pasted text keeps the files of the version that is being edited, unless uploads replace them."""
        data, files = (request.POST, request.FILES) if request.method == "POST" else (None, None)
        super().__init__(data, files, initial={"text": editing.source if editing else ""})
        self.editing = editing
        if not self.is_bound:
            live = Flow.objects.filter(tenant__in=visible_tenants(request.user, Role.PUBLISHER), live__isnull=False)
            self.initial["known"] = " ".join(map(str, live.values_list("live", flat=True)))

    def clean(self) -> None:
        if not self.errors and not self.flow_files():
            raise forms.ValidationError(f"Paste a flow, or choose a file whose name ends in {SUFFIX}.")

    def publish(self, publisher: Publisher) -> list[Outcome]:
        """Raises Refused; or Unconfirmed, after which the form is drawn so that a second press goes through."""
        files, known = self.flow_files(), set(map(int, self.cleaned_data["known"].split()))
        guard = partial(require_known, files, publisher, known) if "known" in self.data else None
        try:
            return publish(files, publisher, self.cleaned_data["canary"], guard)
        except Unconfirmed as question:
            self.data = dict(self.data.items(), known=" ".join(map(str, question.known)))
            raise

    def flow_files(self) -> list[FlowFile]:
        text, uploads = self.cleaned_data["text"], self.cleaned_data["uploads"]
        files = [from_upload(name, uploads[name], uploads) for name in uploads if name.lower().endswith(SUFFIX)]
        if text.strip():
            kept = partial(stored_file, self.editing) if self.editing else None
            files.insert(0, from_upload("Pasted text", text, uploads, kept))
        return files


def publication_page(admin: ReadOnlyAdmin, request: HttpRequest) -> HttpResponse:
    edited, publisher = request.GET.get("from", ""), publisher_of(request)
    versions = FlowVersion.objects.filter(flow__tenant__in=visible_tenants(request.user, Role.PUBLISHER))
    is_id = edited.isdecimal() and len(edited) < 20
    form = PublicationForm(request, get_object_or_404(versions, pk=edited) if is_id else None)
    trial = request.POST.get("trial")
    sample = SampleForm(request.POST) if form.is_bound else SampleForm(initial=_example(form.editing))
    shown: dict[str, Any] = {}
    if form.is_valid():
        try:
            if trial == "dry_run":
                shown["run"] = _dry_run(form, sample, publisher)
            elif trial == "compare":
                shown["comparison"] = compare(form.flow_files(), publisher, COMPARED)
            else:
                return announce(request, form.publish(publisher))
        except Unconfirmed as question:
            shown["losses"] = question.losses
        except Refused as refusal:
            shown = {"refusal": refusal, "files": annotated(refusal.candidates)}
    return admin.page(
        request, "publish", opts=None, title="Publish flows", form=form, sample=sample, trial=trial, **shown
    )


def _example(version: FlowVersion | None) -> dict[str, Any]:
    try:
        return example_for(load_program(version.pk)) if version else {}
    except BrokenVersion:
        return {}


def _dry_run(form: PublicationForm, typed: SampleForm, publisher: Publisher) -> dict[str, Any] | None:
    files = form.flow_files()
    program = check(files, publisher, Published())[0].passed.program
    sample = typed.sample(program) if program else None
    return dry_run(files, publisher, sample, form.cleaned_data["live_reads"]) if sample else None


def announce(request: HttpRequest, outcomes: list[Outcome]) -> HttpResponse:
    for outcome in outcomes:
        messages.success(request, str(outcome))
    for line in (*rendered_findings(outcome.candidate for outcome in outcomes), *stale_pins(outcomes)):
        messages.warning(request, line)
    if len(outcomes) == 1:
        return redirect("admin:flows_flow_change", outcomes[0].version.flow_id)
    return redirect("admin:flows_flow_changelist")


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
