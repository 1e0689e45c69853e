"""XSLT: stylesheets are checked in this process, and run in others that can be stopped."""

from flows.message.xslt.errors import StylesheetError
from flows.message.xslt.stylesheet import Stylesheet, compile_stylesheet

__all__ = ["Stylesheet", "StylesheetError", "compile_stylesheet"]
