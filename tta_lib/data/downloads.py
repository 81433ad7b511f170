"""Public files: found in a data folder or the cache, or downloaded, and always verified."""

import csv
import hashlib
import http.client
import os
import shutil
import urllib.request
from pathlib import Path

from tqdm import tqdm

from tta_lib.errors import InputError, unknown
from tta_lib.storage import PathLike, cache_dir, written_aside


def known_files() -> dict[str, dict[str, str]]:
    """Checksum and address by file name. `TTA_DOWNLOADS` names a table of the same form that overrides rows."""
    files: dict[str, dict[str, str]] = {}
    for table in filter(None, [str(Path(__file__).with_name("downloads.tsv")), os.environ.get("TTA_DOWNLOADS")]):
        with open(table, encoding="utf-8", newline="") as lines:
            files |= {row["file"]: row for row in csv.DictReader(lines, delimiter="\t")}
    return files


def fetch(name: str, data_dir: PathLike | None = None) -> Path:
    """The verified local copy of a known file. `data_dir` is only ever read."""
    files = known_files()
    if name not in files:
        raise unknown("file", name, files)
    entry, cached = files[name], cache_dir() / "data" / name
    places = [cached]
    if data_dir:
        if not Path(data_dir).is_dir():
            raise InputError(f"The data folder {data_dir} does not exist.")
        places.insert(0, Path(data_dir, name))
        if name.count("/") == 1:  # MRQA's train and dev files share their names, so they need their folders
            places.insert(1, Path(data_dir, Path(name).name))
    for place in places:
        if place.is_file():
            _verify(place, entry, f"{place} is not the published file. Remove it, or replace it with {entry['url']}")
            return place
    with written_aside(cached) as scratch:
        try:
            with urllib.request.urlopen(entry["url"], timeout=30) as response, scratch.open("wb") as file:
                total = int(response.headers.get("Content-Length", 0)) or None
                with tqdm.wrapattr(response, "read", total=total, desc=name) as watched:
                    shutil.copyfileobj(watched, file)
        except (OSError, http.client.HTTPException) as error:
            raise InputError(
                f"Could not download {entry['url']} ({error}). Put that file at {places[0]}, "
                f"or at DIR/{name} and pass --data-dir DIR."
            ) from error
        _verify(scratch, entry, f"The download of {entry['url']} is damaged or has changed")
    return cached


def _verify(path: Path, entry: dict[str, str], complaint: str) -> None:
    algorithm, expected = entry["checksum"].split(":")
    with path.open("rb") as file:
        actual = hashlib.file_digest(file, algorithm).hexdigest()
    if actual != expected:
        raise InputError(f"{complaint} (its {algorithm} checksum is {actual}, not {expected}).")
