"""A flow's directory, as a partner sees it."""

import io
import os
from pathlib import Path

from tests.support import eventually


class Directory:
    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)

    @classmethod
    def of(cls, tenant, name):
        return cls(tenant.installation.home / "files" / tenant.slug / name)

    def drop(self, name, content):
        """The file appears whole."""
        draft = self.path / f".{os.urandom(8).hex()}"
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.rename(self.path / name)

    def names(self, below=""):
        return sorted(path.name for path in (self.path / below).glob("*") if not path.is_dir())

    def wait_done(self, count=1):
        eventually(lambda: len(self.names("done")) >= count, what=f"{count} files in {self.path}/done")
        return self.names("done")

    def note(self, name):
        """Waits for the file to be refused, and gives the reason."""
        eventually(lambda: name in self.names("failed"), what=f"{name} in {self.path}/failed")
        return (self.path / "failed" / f"{name}.error.txt").read_text()


def workbook(*rows, edit=None, **sheets):
    import openpyxl

    book = openpyxl.Workbook()
    for sheet, lines in [(book.active, rows), *((book.create_sheet(name), lines) for name, lines in sheets.items())]:
        for line in lines:
            sheet.append(line)
    if edit:
        edit(book)
    book.save(saved := io.BytesIO())
    return saved.getvalue()
