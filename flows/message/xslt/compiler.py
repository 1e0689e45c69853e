"""Choosing an engine for a stylesheet, and having that engine accept it before any message does."""

import base64
import codecs
import copy
import re
from importlib.util import find_spec

from lxml import etree

from flows.message.errors import MessageError, StylesheetError
from flows.message.stored_files import ReadFile, name_of
from flows.message.xslt.libxslt import load_stylesheet
from flows.message.xslt.modules import XSL, Element, Module, load_modules
from flows.message.xslt.protocol import RESULT, Sheet
from flows.message.xslt.survey import Survey

COMPILE_TIMEOUT = 30.0
MAX_BUNDLE = 64 << 20

_SAXON_PLACE = re.compile(r" on line (\d+)(?: column \d+)?(?: of (\S*))?:")


def compile_sheet(source: bytes, name: str, read_file: ReadFile) -> tuple[Sheet, frozenset[str], dict[str, int]]:
    main = load_modules(source, name, read_file)
    survey, output = Survey(main), _output_of(main)
    params = frozenset(element.get("name", "") for element in main.declarations("param"))
    try:
        _check_output(output, by_lxml=not survey.later)
    except MessageError as error:
        line = next((element.sourceline for element in main.root.iter(XSL + "output")), 1)
        raise StylesheetError(str(error), line) from error
    if not survey.later:
        _raise_first(survey.undefined)
        return _for_lxml(main, output), params, survey.effects
    _raise_first(survey.only_1 if find_spec("saxonche") else survey.later)
    return _for_saxon(main, output), params, survey.effects


def _raise_first(errors: list[StylesheetError]) -> None:
    if errors:
        raise errors[0]


def _output_of(main: Module) -> dict[str, str]:
    output: dict[str, str] = {}
    for element in main.declarations("output"):
        if "name" not in element.attrib:
            output.update(element.attrib)
    return output


def _check_output(output: dict[str, str], by_lxml: bool) -> None:
    """Raises MessageError for a result that would not be what its label says."""
    method, media_type = output.get("method", "xml"), output.get("media-type", "text/xml")
    encoding = output.get("encoding", "utf-8")
    if method not in ("xml", "html", "text", "xhtml", "json", "adaptive"):
        raise MessageError(f"xsl:output has no method {method}; expected xml, html or text")
    try:
        "".encode(encoding)
        if by_lxml and method != "text":  # libxslt would write UTF-8 under the name that it does not know
            etree.tostring(etree.Element("a"), encoding=encoding)
    except (LookupError, ValueError):
        raise MessageError(
            f"xsl:output names the unknown encoding {encoding}; use a name such as ISO-8859-1 or windows-1252"
        ) from None
    if method != "text" and codecs.lookup(encoding).name == "utf-8-sig":
        raise MessageError(f"the encoding {encoding} is for a text result; use UTF-8")
    if not re.fullmatch(r"[!-~]+/[ -~]+", media_type):
        raise MessageError("the media-type of xsl:output must be a content type, such as text/csv")
    charset = re.search(r'(?i)charset="?([^\s;"]+)', media_type)
    if charset and not _are_one_encoding(charset[1], encoding):
        raise MessageError(f"xsl:output writes {encoding}, but its media-type says {charset[1]}; give it an `encoding`")


def _are_one_encoding(one: str, other: str) -> bool:
    try:
        return codecs.lookup(one).name == codecs.lookup(other).name.removesuffix("-sig")
    except LookupError:
        return False


def _for_lxml(main: Module, output: dict[str, str]) -> Sheet:
    modules = {module.name: module for module in main.walk()}
    sheet = Sheet.of("lxml", main.name, {name: module.source for name, module in modules.items()}, output)
    try:
        load_stylesheet(sheet, as_written=True)
    except etree.XSLTParseError as error:
        entries = list(error.error_log)
        place = next((entry for entry in entries if entry.line > 0), None)
        told = [entry.message.strip() for entry in entries if not entry.message.startswith("compilation error")]
        module = modules.get(name_of(place.filename), main) if place else main
        raise module.error(": ".join(told[:2]) or str(error), place.line if place else 1) from error
    except MessageError as error:
        raise StylesheetError(str(error)) from error
    return sheet


def _for_saxon(main: Module, output: dict[str, str]) -> Sheet:
    from flows.message.xslt.process import Process

    texts: dict[bytes, Module] = {}
    bundle = _bundle(main, texts)
    sheet = Sheet.of("saxon", main.name, {main.name: bundle}, output)
    status, *told = Process.compile_once(sheet, COMPILE_TIMEOUT)
    if status == RESULT:
        return sheet
    place = _SAXON_PLACE.search(told[0])
    if place is None:
        raise StylesheetError(" ".join(told[0].split()))
    # Saxon names an included module by the end of its address, and counts lines in the text that we made of it.
    ending = (place[2] or "").rpartition("/")[2].rpartition(",")[2].encode()
    text = next((text for text in texts if ending and base64.b64encode(text).endswith(ending)), bundle)
    sent_root: Element = etree.fromstring(text)
    pairs = zip(sent_root.iter(etree.Element), texts[text].root.iter(etree.Element), strict=True)
    line = next((written.sourceline for sent, written in pairs if sent.sourceline >= int(place[1])), 1)
    problem = re.split(r"\n\s*(?:Static error|Error|Warning)\b", told[0][place.end() :])[0]
    raise texts[text].error(" ".join(problem.split()), line)


def _bundle(module: Module, texts: dict[bytes, Module]) -> bytes:
    """The module with all that it brings in as `data:` addresses, the only kind that Saxon is allowed to read."""
    root = copy.deepcopy(module.root)
    for link, linked in zip(root.iter(XSL + "include", XSL + "import"), module.links.values(), strict=True):
        link.set("href", "data:application/xml;base64," + base64.b64encode(_bundle(linked, texts)).decode())
    text: bytes = etree.tostring(root)
    if len(text) > MAX_BUNDLE:
        raise module.error("this stylesheet's includes are too large, or nested too deeply", 1)
    texts[text] = module
    return text
