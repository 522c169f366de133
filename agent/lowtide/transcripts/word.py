"""The text of a Word document."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from docx.oxml import parse_xml
from docx.oxml.ns import qn

from lowtide.errors import LowtideError

_MAX_XML_BYTES = 30_000_000
_ROW_SETTINGS = (qn("w:trPr"), qn("w:tblPrEx"))
_BODY = re.compile(r"word/document\d*\.xml")


def read_docx(file: BinaryIO, name: Path) -> str | None:
    """A line for each paragraph, and for each row of a table, with tabs. None for another kind of ZIP."""
    try:
        with zipfile.ZipFile(file) as archive:
            # Only this part is unpacked, and only up to the limit, whatever size the archive claims.
            part = next((part for part in archive.infolist() if _BODY.fullmatch(part.filename)), None)
            if not part or part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                return None
            with archive.open(part) as body:
                xml = body.read(_MAX_XML_BYTES + 1)
        if len(xml) > _MAX_XML_BYTES:
            raise LowtideError(f"{name} unpacks to more than {_MAX_XML_BYTES:,} bytes. Split it.")
        return "\n".join(_rows(parse_xml(xml)))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, ValueError) as error:
        raise LowtideError(f"{name} is damaged or locked. Save it again as .docx.") from error


def _rows(parent: Any) -> Iterator[str]:
    """python-docx's own list of paragraphs leaves out tracked insertions and content controls."""
    for element in parent:
        if element.tag == qn("w:p"):
            yield "".join(run.text for run in element.iter(qn("w:r")))
        elif element.tag == qn("w:tr"):
            # Paragraphs within a cell end their line, but not the row.
            cells = ["\n".join(_rows(cell)).strip() for cell in element if cell.tag not in _ROW_SETTINGS]
            is_frame = sum(map(bool, cells)) == 1 and "\n" in "".join(cells)
            yield "".join(cells) if is_frame else "\t".join(cells).replace("\n", "\v")
        else:
            yield from _rows(element)
