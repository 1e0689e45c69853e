"""XSLT 2.0 and 3.0, on Saxon. Only a worker imports this."""

import codecs
import contextlib
import encodings.aliases
import re
from decimal import Decimal
from typing import Any

from lxml import etree
from saxonche import PySaxonApiError, PySaxonProcessor

from flows.message.errors import TransformError
from flows.message.xslt.protocol import Param, Sheet

_FEATURE = "http://saxon.sf.net/feature/"


class Saxon:
    def __init__(self) -> None:
        self.processor = PySaxonProcessor(license=False)
        self.processor.set_configuration_property(_FEATURE + "allowedProtocols", "data")
        self.processor.set_configuration_property(_FEATURE + "allow-external-functions", "false")
        # A worker soon gives up opening files, and a result's encoding is a module that Python imports late.
        for name in {*encodings.aliases.aliases.values(), "koi8_u"}:
            with contextlib.suppress(LookupError):
                codecs.lookup(name)

    def __call__(self, sheet: Sheet) -> "Transformer":
        return Transformer(self.processor, sheet)


class Transformer:
    def __init__(self, processor: Any, sheet: Sheet) -> None:
        self._processor = processor
        self._encoding = "utf-8" if sheet.text_encoding else sheet.output.get("encoding", "utf-8")
        try:
            compiler = processor.new_xslt30_processor()
            self._executable = compiler.compile_stylesheet(stylesheet_text=sheet.files[sheet.name].decode())
            self._executable.set_save_xsl_message(True)
        except PySaxonApiError as error:
            raise TransformError(str(error)) from error

    def __call__(self, document: Any, params: dict[str, Param]) -> bytes:
        # Saxon gets the document as lxml read it, so that both engines refuse the same ones and neither sees a DTD.
        root = document.getroot()
        nodes = [*reversed(list(root.itersiblings(preceding=True))), root, *root.itersiblings()]
        text = "".join(etree.tostring(node, encoding="unicode") for node in nodes)
        try:
            source = self._processor.parse_xml(xml_text=text, encoding="utf-8")
            self._executable.clear_parameters()
            self._executable.clear_xsl_messages()
            for name, (kind, value) in params.items():
                literal = f"{Decimal(value):f}" if kind == "decimal" else value
                self._executable.set_parameter(name, self._processor.make_atomic_value(kind, literal))
            self._executable.set_global_context_item(xdm_item=source)
            return self._serialize(source)
        except PySaxonApiError as error:
            if "OutOfMemoryError" in str(error):
                raise MemoryError from error
            raise TransformError(self._explain(str(error))) from error

    def _explain(self, problem: str) -> str:
        if "terminated by xsl:message" in problem and (messages := self._executable.get_xsl_messages()):
            return messages[messages.size - 1].string_value
        return re.sub(r" (?:in|of) (?:module )?(?:file|data):\S*", "", problem.strip())

    def _serialize(self, source: Any) -> bytes:
        """saxonche hands over UTF-8 only, so any other encoding is applied here."""
        try:
            return self._run(source, "UTF-8").encode(self._encoding)
        except UnicodeEncodeError:  # in ASCII, Saxon escapes what the encoding lacks
            return self._run(source, "US-ASCII").encode(self._encoding)

    def _run(self, source: Any, encoding: str) -> str:
        self._executable.set_property("!encoding", encoding)
        result: str = self._executable.transform_to_string(xdm_node=source) or ""
        if self._encoding.upper() == encoding:
            return result
        declaration = rf"""(<\?xml [^>]*encoding="|<meta [^>]*charset="?){encoding}"""
        return re.sub(declaration, lambda found: found[1] + self._encoding, result, count=2)
