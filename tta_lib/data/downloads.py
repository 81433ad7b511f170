"""Public files: found in a data folder or the cache, or downloaded, and always verified."""

import csv
import os
from pathlib import Path

from tta_lib.disk import PathLike, cache_dir
from tta_lib.errors import InputError, unknown

RETRIES = 2


def known_files() -> dict[str, dict[str, str]]:
    """Checksum and address by file name. `TTA_DOWNLOADS` names a table of the same form that overrides rows."""
    files: dict[str, dict[str, str]] = {}
    for table in filter(None, [str(Path(__file__).with_name("downloads.tsv")), os.environ.get("TTA_DOWNLOADS")]):
        with open(table, encoding="utf-8", newline="") as lines:
            files |= {row["file"]: row for row in csv.DictReader(lines, delimiter="\t")}
    return files


def places_of(name: str, data_dir: PathLike | None = None) -> list[Path]:
    """Where a known file is looked for, in order."""
    if data_dir and not Path(data_dir).is_dir():
        raise InputError(f"The data folder {data_dir} does not exist.")
    # MRQA's train and dev files share their names, so they need their folders.
    own = [name, Path(name).name] if name.count("/") == 1 else [name]
    return [*(Path(data_dir, each) for each in own if data_dir), cache_dir() / "data" / name]


def fetch(name: str, data_dir: PathLike | None = None) -> Path:
    """The verified local copy of a known file. `data_dir` is only ever read."""
    import pooch

    files = known_files()
    if name not in files:
        raise unknown("file", name, files)
    entry, places = files[name], places_of(name, data_dir)
    url, (algorithm, checksum) = entry["url"], entry["checksum"].split(":")
    for place in filter(Path.is_file, places):
        if pooch.file_hash(place, algorithm) != checksum:
            raise InputError(f"{place} is not the published file. Remove it, or replace it with {url}.")
        return place
    pooch.get_logger().setLevel("WARNING")
    downloads = pooch.Pooch(cache_dir() / "data", "", {name: entry["checksum"]}, {name: url}, RETRIES)
    try:
        return Path(downloads.fetch(name, progressbar=True))
    except OSError as error:
        raise InputError(
            f"Could not download {url} ({error}). Put that file at {places[0]}, "
            f"or at DIR/{name} and pass --data-dir DIR."
        ) from error
    except ValueError as error:
        raise InputError(f"The download of {url} is damaged or has changed: its checksum is wrong.") from error
