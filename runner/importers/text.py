"""From bytes, however they were saved, to clean lines. Only one chunk is in memory at a time."""

import codecs
import re
from collections.abc import Iterable, Iterator
from io import BufferedIOBase

CHUNK_BYTES = 1 << 18
_LONGEST_LINE = 1 << 16

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# Control characters as JSON, syslog and `cat -v` spell them. ESC is lost in a paste.
_REDRAWS = ("\b", "\\b", "\\u0008", "#010", "^H", "\\r", "#015", "^M", "\\n", "#012")
_ESCAPES = ("\\u001b", "\\u001B", "\\x1b", "\\033", "#033", "^[", "\u241b", "\u2190")
_STYLE = re.compile(r"\[(?:[0-9;]{0,20}m|(?<=\x1b\[)[0-9;?]{0,20}[A-Za-z])")
_WRAPPING = re.compile(r"^(?:```\w*|sep=.)$", re.MULTILINE)
# Full-width forms, spaces that do not break, and the Ctrl-Z that ends some files from Windows.
_PLAIN = {0xFF01 + n: chr(0x21 + n) for n in range(94)} | {0xA0: " ", 0x202F: " ", 0x1A: ""}
_PIECE = re.compile(r"[^\r]+")


def decode(head: bytes, rest: BufferedIOBase) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(_encoding(head))(errors="replace")
    data = head
    while data:
        # Stray marks and NULs are what appending to a file in another encoding leaves.
        yield decoder.decode(data).replace("\0", "").replace("\ufeff", "")
        data = rest.read(CHUNK_BYTES)


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(odd - even) > len(head) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def tidy(text: str) -> str:
    """A table or list, without what editors, spreadsheets and chat programs put round it."""
    return _WRAPPING.sub("", re.sub(r"\r{0,2}\n|\r", "\n", text).translate(_PLAIN))


def console_lines(chunks: Iterable[str], wanted: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Each wanted line with its number, without colours. Redraws of a line share its number."""
    number = 1
    for block in _blocks(chunks):
        for spelling in _REDRAWS:
            block = block.replace(spelling, "\r")
        for spelling in _ESCAPES:
            block = block.replace(spelling, "\x1b")
        block = _STYLE.sub("", block).replace("\x1b", "").replace("\xa0", " ")
        for offset, line in enumerate(block.split("\n")):
            if wanted.search(line):
                for piece in _PIECE.findall(line):
                    yield number + offset, piece
        number += block.count("\n")


def _blocks(chunks: Iterable[str]) -> Iterator[str]:
    """Cuts the text where a line or a redraw ends."""
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        cut = max(text.rfind(end) for end in ("\n", "\r", "\b")) + 1
        if len(text) - cut > _LONGEST_LINE:
            spelled = max(text.rfind(end) for end in _REDRAWS)
            cut = spelled if len(text) - spelled < _LONGEST_LINE else len(text) - _LONGEST_LINE
        yield text[:cut]
        rest = text[cut:]
    yield rest
