"""Turns bytes in any common encoding into clean lines, with one chunk in memory at a time."""

import codecs
import re
from collections.abc import Iterable, Iterator
from io import BufferedIOBase

CHUNK_BYTES = 1 << 18
_MAX_LINE_LENGTH = 1 << 16  # A judgement: far longer than any line that reports an epoch.

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Control characters as JSON, syslog and `cat -v` spell them. ESC is lost in a paste.
_REDRAWS = ("\b", "\\b", "\\u0008", "#010", "^H", "\\r", "#015", "^M", "\\n", "#012")
_ESCAPES = ("\\u001b", "\\u001B", "\\x1b", "\\033", "#033", "^[", "\u241b", "\u2190")
_ANSI_CODE = re.compile(r"\[(?:[0-9;]{0,20}m|(?<=\x1b\[)[0-9;?]{0,20}[A-Za-z])")
_WRAPPING = re.compile(r"^(?:```\w*|sep=.)$", re.MULTILINE)
# Full-width forms, spaces that do not break, and the Ctrl-Z that ends some files from Windows.
_TO_ASCII = {0xFF01 + n: chr(0x21 + n) for n in range(94)} | {0xA0: " ", 0x202F: " ", 0x1A: ""}


def decode(head: bytes, rest: BufferedIOBase) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(_encoding(head))(errors="replace")
    data = head
    while data:
        # Stray marks and NULs are what appending to a file in another encoding leaves.
        yield decoder.decode(data).replace("\0", "").replace("\ufeff", "")
        data = rest.read(CHUNK_BYTES)


def _encoding(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    # ASCII text in UTF-16 has a zero in every second byte. Half of that is taken as proof.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(odd - even) > len(head) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def without_wrapping(text: str) -> str:
    """Removes what editors, spreadsheets and chat programs add to a table or list."""
    return _WRAPPING.sub("", re.sub(r"\r{0,2}\n|\r", "\n", text).translate(_TO_ASCII))


def console_lines(chunks: Iterable[str], wanted: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Yields the number and plain text of each wanted line, once for each redraw of it."""
    number = 1
    for block in _whole_line_blocks(chunks):
        for spelling in _REDRAWS:
            block = block.replace(spelling, "\r")
        for spelling in _ESCAPES:
            block = block.replace(spelling, "\x1b")
        block = _ANSI_CODE.sub("", block).replace("\x1b", "").replace("\xa0", " ")
        for offset, line in enumerate(block.split("\n")):
            if wanted.search(line):
                for piece in filter(None, line.split("\r")):
                    yield number + offset, piece
        number += block.count("\n")


def terminal_lines(chunks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Yields each line's number and its text as the program wrote it, with its control codes."""
    number = 1
    for index, block in enumerate(_whole_line_blocks(chunks)):
        if index == 0:
            line_end = "\r" if "\n" not in block and block.find("\r") > 0 else "\n"
        for line in re.findall(r"[^\n]*\n|[^\n]+", block.replace(line_end, "\n")):
            text = line.translate(_TO_ASCII)
            for spelling in _REDRAWS:
                text = text.replace(spelling, "\n" if spelling in ("\\n", "#012") else "\r")
            for spelling in _ESCAPES:
                text = text.replace(spelling, "\x1b")
            yield number, text
            number += line.endswith("\n")


def _whole_line_blocks(chunks: Iterable[str]) -> Iterator[str]:
    """Yields the same text, cut only where a line or a redraw ends, unless it is too long."""
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        cut = max(text.rfind(end) for end in ("\n", "\r", "\b")) + 1
        if len(text) - cut > _MAX_LINE_LENGTH:
            cut = max(len(text) - _MAX_LINE_LENGTH, *(text.rfind(end) for end in _REDRAWS))
        yield text[:cut]
        rest = text[cut:]
    yield rest
