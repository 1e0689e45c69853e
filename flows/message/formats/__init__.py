"""The table of body formats. Each is one module here, and `base.Format` says what it must tell."""

from flows.message.formats import csv, form, json, multipart, plain, xlsx, xml
from flows.message.formats.base import ByRow, Format

_ALL = (json.Json(), xml.Xml(), csv.Csv(), xlsx.Xlsx(), form.Form(), multipart.Multipart(), plain.Text(), plain.Bytes())

FORMATS: dict[str, Format] = {each.name: each for each in _ALL}
BY_ENDING = {ending: each for each in FORMATS.values() for ending in each.endings}
# What `each: row` reads, tables first.
BY_ROW = sorted((each for each in _ALL if isinstance(each, ByRow)), key=lambda each: not each.is_table)
