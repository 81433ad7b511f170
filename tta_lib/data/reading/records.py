"""From a file's bytes to numbered records. The content decides the format, never the extension."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import chardet
from chardet import EncodingEra

from tta_lib.data.reading import tables
from tta_lib.data.reading.account import Account
from tta_lib.data.reading.columns import Columns
from tta_lib.errors import InputError

MAX_BYTES = 4 << 30
MAX_LINE_BYTES = 128 << 20
# Real text shrinks up to twentyfold. Past both of these, an archive is taken for a mistake or a bomb.
FREE_UNPACKED_BYTES, MAX_UNPACKED_RATIO = 256 << 20, 100
_CHUNK = 1 << 22

Records = Iterator[tuple[str, Any]]


def read_records(path: Path, columns: Columns, account: Account, encoding: str | None = None) -> Records:
    """Yield each record with its place in the file, such as "line 3"."""
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise InputError(f"the file has {size:,} bytes; the limit is {MAX_BYTES:,}")
        limit = min(MAX_BYTES, max(FREE_UNPACKED_BYTES, MAX_UNPACKED_RATIO * size))
        with path.open("rb") as file:
            raw = _unpack(gzip.GzipFile(fileobj=file), limit) if file.peek(2)[:2] == b"\x1f\x8b" else file.read()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip archive is damaged or cut short ({error})") from error
    except OSError as error:
        raise InputError(str(error.strerror).lower()) from error

    if raw.startswith(b"PK\x03\x04"):
        account.format = "xlsx"
        yield from tables.from_workbook(raw, columns, account, limit)
    elif raw.startswith(b"PAR1"):
        account.format = "Parquet"
        yield from tables.from_parquet(raw, limit)
    elif raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("this is an old or password-protected Excel file; save it as plain xlsx or CSV")
    elif raw.startswith(b"version https://git-lfs"):
        raise InputError("this is a Git LFS pointer, not the data; run `git lfs pull`")
    else:
        named = _encoding(raw, encoding, account)
        try:
            if re.match(r'\s*(\{\s*["}]|\[\s*[\[\]{])', opening := _opening(raw, named)):
                raw = raw.decode(named).encode().removeprefix(codecs.BOM_UTF8)
                yield from _from_json(raw, account)
                return
            if re.match(r'\s*(```|//|#)[^\n]*\n\s*[\[{]\s*[{"]', opening):
                raise InputError("a comment or a code fence stands before the JSON; remove it")
            if re.match(r"\s*<(!doctype )?html", opening, re.IGNORECASE):
                raise InputError("this is a web page, not the data; download the raw file")
            _check_line_lengths(raw)
            if path.is_file() and len(raw) == size:  # read again row by row, so that the bytes need not stay
                raw = b""
            yield from tables.from_lines(partial(_lines, path, raw, named), columns, account)
        except UnicodeError as error:
            raise InputError(f"cannot read it as {named} ({error}); name its encoding (--encoding)") from error


def _opening(raw: bytes, encoding: str) -> str:
    return raw[: 1 << 16].decode(encoding, "ignore").removeprefix("\ufeff")


def _lines(path: Path, raw: bytes, encoding: str) -> Iterator[str]:
    # Universal newlines, so that a passage reads the same however the file's lines end.
    with io.TextIOWrapper(io.BytesIO(raw), encoding) if raw else path.open(encoding=encoding) as file:
        yield next(file, "").removeprefix("\ufeff")
        yield from file


def _unpack(archive: gzip.GzipFile, limit: int) -> bytes:
    chunks = []
    while chunk := archive.read(_CHUNK):
        chunks.append(chunk)
        tables.check_unpacked_size(len(chunks) * _CHUNK, limit)
    return b"".join(chunks)


def _encoding(raw: bytes, encoding: str | None, account: Account) -> str:
    named = encoding or chardet.detect(raw, encoding_era=EncodingEra.MODERN_WEB, max_bytes=len(raw) or 1)["encoding"]
    if not named:
        raise InputError("this is not text, gzip, xlsx or Parquet; if it is text, name its encoding (--encoding)")
    try:
        account.encoding = codecs.lookup(named).name
    except LookupError:
        raise InputError(f"there is no encoding {named!r}") from None
    if not encoding and not account.encoding.startswith(("utf", "ascii")):
        account.add(
            "file", "noted", f"not UTF-8, read as {named}; if letters look wrong, name the encoding (--encoding)"
        )
    return named


def _check_line_lengths(raw: bytes) -> None:
    at = 0
    while len(raw) - at > MAX_LINE_BYTES:
        end = raw.rfind(b"\n", at, at + MAX_LINE_BYTES + 1)
        if end < 0:
            line = raw.count(b"\n", 0, at) + 1
            raise InputError(f"line {line} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        at = end + 1


def _from_json(raw: bytes, account: Account) -> Records:
    _check_line_lengths(raw)
    if b"\n" not in raw:
        raw = raw.replace(b"\r", b"\n")
    # Only these bytes end a line: str.splitlines would also split inside JSON strings.
    line, position = 1, 0
    for index, match in enumerate(re.finditer(rb"\S[^\n]*", raw)):
        line += raw.count(b"\n", position, match.start())
        position = match.start()
        try:
            record = _parse_json(match.group(), line)
        except InputError:
            if index:
                raise
            account.format = "JSON"
            yield "", _parse_json(raw, 1)
            return
        account.format = "JSON lines"
        whole_file = index == 0 and not re.compile(rb"\S").search(raw, match.end())
        if whole_file and (isinstance(record, list) or "data" in record):
            account.format = "JSON"
        yield "" if account.format == "JSON" else f"line {line}", record


def _parse_json(raw: bytes, first_line: int) -> Any:
    try:
        return json.loads(raw)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"line {line} is not valid JSON ({error.msg}); is the file cut short?") from error
    except RecursionError as error:
        raise InputError(f"line {first_line} is nested too deeply; the limit is several hundred levels") from error
    except ValueError as error:
        raise InputError(f"line {first_line} is not valid JSON ({error})") from error
