"""The results of Test sections, as JUnit XML for a CI server."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from flows.checking.batch import Candidate
from flows.testing.verify import Result


def junit(candidates: Sequence[Candidate], results: Sequence[Result]) -> bytes:
    """A suite for each file. One that does not compile has a case with an error."""
    root = Element("testsuites")
    suites = {id(each): SubElement(root, "testsuite", name=_safe(each.file.label)) for each in candidates}
    for candidate in candidates:
        if lines := [finding.render(candidate.file.label) for finding in sorted(candidate.errors)]:
            _report(_case(suites[id(candidate)], "the file compiles", 1, 0.0), "error", lines)
    for result in results:
        case = _case(suites[id(result.candidate)], result.test.name, result.test.line, result.seconds)
        if result.problems:
            _report(case, "failure", result.problems)
    for element in (root, *root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))


def _case(suite: Element, name: str, line: int, seconds: float) -> Element:
    file = suite.attrib["name"]
    return SubElement(
        suite, "testcase", name=_safe(name), classname=file, file=file, line=str(line), time=f"{seconds:.3f}"
    )


def _report(case: Element, tag: str, lines: Sequence[str]) -> None:
    SubElement(case, tag, message=_safe(lines[0])).text = "\n".join(map(_safe, lines))


def _safe(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
