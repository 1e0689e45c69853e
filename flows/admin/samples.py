"""A message that a person types, for a dry run or for a real delivery."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from django import forms
from unfold.widgets import UnfoldAdminTextInputWidget

from flows.language.program import Program
from flows.message import charsets
from flows.message.errors import MessageError
from flows.testing.dry_run import Sample
from flows.testing.expectations import written
from flows.testing.verify import default_type

_HEADER = re.compile(r"([\w.-]+):\s*(.*)", re.ASCII)
_PARAM = re.compile(r"\{(\w+)\}")


def editor(rows: int, **more: str) -> forms.Textarea:
    return forms.Textarea({"class": "fe-editor", "rows": rows, "spellcheck": "false", "wrap": "off", **more})


class HeadersField(forms.CharField):
    def clean(self, value: Any) -> list[tuple[str, str]]:
        headers = []
        for line in filter(None, map(str.strip, super().clean(value).splitlines())):
            if (found := _HEADER.fullmatch(line)) is None:
                raise forms.ValidationError(f"Found {line!r}; expected a header such as X-Region: north.")
            headers.append((found[1].lower(), found[2]))
        return headers


class SampleForm(forms.Form):
    body = forms.CharField(required=False, strip=False, widget=editor(6, wrap="soft"))
    content_type = forms.CharField(required=False, initial="application/json", widget=UnfoldAdminTextInputWidget)
    target = forms.CharField(
        label="Path and query", required=False, widget=UnfoldAdminTextInputWidget({"placeholder": "/orders/7?rush=1"})
    )
    headers = HeadersField(required=False, widget=editor(2, placeholder="X-Region: north"))

    def sample(self, program: Program) -> Sample | None:
        """None if the form is invalid or does not fit the flow; its errors then say why."""
        if not self.is_valid():
            return None
        typed = self.cleaned_data
        path, _, query = typed["target"].partition("?")
        params = program.path.match(path) if program.path else None if path else {}
        if params is None:
            expected = f"one that fits {program.path.template}" if program.path else "none, or only a query"
            self.add_error("target", f"Found the path {path!r}; expected {expected}.")
            return None
        # A browser sends CRLF for every line break that was typed.
        text, content_type = typed["body"].replace("\r\n", "\n"), typed["content_type"]
        try:
            body = charsets.encode(text, program.read_options.charset_of(text.encode(), content_type))
        except MessageError as error:
            self.add_error("body", str(error))
            return None
        return Sample(body, content_type, typed["headers"], query, params)


def example_for(program: Program) -> dict[str, Any]:
    """What to start a SampleForm with: the message of the flow's first Test section that has one."""
    template = program.path.template if program.path else ""
    for test in program.tests:
        if test.send is not None and not (test.send_file or test.subflow):
            headers = {name.lower(): value for name, value in test.headers.items()}
            wanted = headers.pop("content-type", "") or default_type(program)
            raw, content_type = written(test.send, wanted)
            path = _filled(template, test.params)
            return {
                "body": test.send if isinstance(test.send, str) else raw.decode(errors="replace"),
                "content_type": content_type,
                "target": f"{path}?{urlencode(test.query, doseq=True)}".removesuffix("?"),
                "headers": "\n".join(f"{name}: {value}" for name, value in headers.items()),
            }
    content_type = "text/xml" if program.soap else default_type(program) or "application/json"
    body = "{}" if content_type == "application/json" else ""
    return {"body": body, "content_type": content_type, "target": _filled(template, {}), "headers": ""}


def _filled(template: str, params: Mapping[str, str]) -> str:
    return _PARAM.sub(lambda found: quote(params.get(found[1], "1"), safe=""), template)
