"""Opening a file, and choosing its reader by its content."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np

from casper_hw.data import containers
from casper_hw.data.declared import read_fann, read_proben
from casper_hw.data.delimited import read_delimited
from casper_hw.data.limits import MAX_BYTES, check_limit
from casper_hw.data.table import Table
from casper_hw.errors import CasperError, InputError
from casper_hw.options import DataOptions
from casper_hw.progress import Progress

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ENCODINGS = ("utf_8", "utf_16", "utf_32", "cp1252", "cp1251")
_TOTAL = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt", re.IGNORECASE)


def read_table(
    source: str, options: DataOptions, progress: Progress, known: Sequence[str] = ()
) -> Table:
    """`known` names the columns that are expected, which helps to find the header."""
    name, content = Path(source).name, _content(source)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or a protected workbook; save it as .xlsx or .csv")
    if content.startswith(b"PAR1\x15"):
        with _damage_refused(name):
            return containers.read_parquet(name, content)
    with _damage_refused(name):
        members = _zip_members(name, content)
        if content.startswith(b"\x93NUMPY") or any(item.endswith(".npy") for item in members):
            return containers.read_arrays(name, content, progress)
        text = containers.sheet_as_csv(name, content, options.sheet, progress) if members else None
    if text is not None:
        table = read_delimited(name, text, replace(options, separator=","), progress, known)
        return _without_total(replace(table, unit="row"), progress)
    text = _decoded(name, content, options.encoding, progress)
    del content
    declared = read_proben(name, text) or read_fann(name, text)
    return declared or _without_total(
        read_delimited(name, text, options, progress, known), progress
    )


def _content(source: str) -> bytes:
    try:
        check_limit(source, Path(source).stat().st_size, MAX_BYTES, "bytes")
        with Path(source).open("rb") as file:
            content = _up_to_limit(source, file)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}") from error
    for magic, unpack in _UNPACKERS.items():
        if content.startswith(magic):
            with _damage_refused(source), unpack(io.BytesIO(content)) as packed:
                return _up_to_limit(source, packed)
    return content


def _up_to_limit(source: str, stream: IO[bytes]) -> bytes:
    content = io.BytesIO()
    while block := stream.read(1 << 24):
        content.write(block)
        check_limit(source, content.tell(), MAX_BYTES, "bytes")
    return content.getvalue()


def _zip_members(name: str, content: bytes) -> list[str]:
    if not content.startswith(b"PK\x03\x04"):
        return []
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_limit(name, sum(item.file_size for item in archive.infolist()), MAX_BYTES, "bytes")
        members = archive.namelist()
    if not any(item.startswith("xl/") or item.endswith(".npy") for item in members):
        raise InputError(
            f"{name} is a zip archive, and not .xlsx or .npz; unpack it, or save it as .csv"
        )
    return members


def _decoded(name: str, content: bytes, encoding: str | None, progress: Progress) -> bytes:
    """The text as UTF-8, with plain line ends and no NUL padding."""
    allowed = [encoding] if encoding else list(_ENCODINGS)
    matches = charset_normalizer.from_bytes(content, cp_isolation=allowed, threshold=10)
    # The library ranks by how much like prose a reading is, but valid UTF-8 is never chance.
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        advice = "check the name given to --encoding" if encoding else "give --encoding"
        raise InputError(f"{name} is not text in {encoding or 'a usual encoding'}; {advice}")
    if not (encoding or match.encoding.startswith(("utf", "ascii"))):
        progress.say(f"{name}: read as {match.encoding}; --encoding names another code page.")
    text = str(match).encode()
    return text.replace(b"\0", b"").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


@contextmanager
def _damage_refused(name: str) -> Iterator[None]:
    """The libraries that unpack files raise errors of many kinds for a damaged one."""
    try:
        yield
    except CasperError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{name} is damaged or cannot be read: {cause}") from error


def _without_total(table: Table, progress: Progress) -> Table:
    """Without a last row that holds the sums of the others, where that cannot be chance."""
    with np.errstate(all="ignore"):
        summed = [
            np.isclose(2 * float(cells.iloc[-1]), cells.astype(float).sum(), rtol=1e-4, atol=0)
            for _, cells in table.frame.select_dtypes("number").items()
            if np.isfinite(cells.iloc[-1]) and cells.iloc[-1] not in (0, 1)
        ]
    titled = _TOTAL.fullmatch(str(table.frame.iat[-1, 0]).strip(" :")) and len(table) > 2
    if (titled and any(summed)) or (len(table) > 20 and len(summed) > 1 and all(summed)):
        progress.say(f"{table.name}: left out the totals in {table.unit} {table.frame.index[-1]}.")
        return table.take(np.arange(len(table) - 1))
    return table
