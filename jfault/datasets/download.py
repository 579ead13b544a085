"""The files of the public data sets: used where they lie, and downloaded where they are missing."""

import csv
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from jfault.errors import InputError, MissingDataError, listed
from jfault.progress import progress_bar

CATALOGUES = Path(__file__).parent / "catalogues"
CONNECT_SECONDS = 3.0
STALL_SECONDS = 10.0
# A host is given up after this many failures in a row, so that having no network costs a few waits and not one a file.
CHANCES = 3


class Remote(NamedTuple):
    """A published file. Its addresses are tried in order."""

    size: int
    sha256: str
    urls: tuple[str, ...]


def data_folder() -> Path:
    """``JFAULT_DATA``, or by default jfault's folder in the user's cache."""
    if chosen := os.environ.get("JFAULT_DATA"):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("jfault") / "data"


def rows(catalogue: str) -> list[dict[str, str]]:
    """The rows of one of the package's catalogues."""
    with (CATALOGUES / f"{catalogue}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def remotes(dataset: str) -> dict[str, Remote]:
    """The published files of a data set that jfault knows, by name."""
    return {
        row["file"]: Remote(int(row["bytes"]), row["sha256"], tuple(filter(None, (row["url"], row["mirror"]))))
        for row in rows("files")
        if row["dataset"] == dataset
    }


def fetch(dataset: str, names: Sequence[str], progress: bool = True) -> list[Path]:
    """The paths of some files of a data set. One that is there, plain or gzipped, is used; the others are downloaded.

    Ask for all the files in one call, so that one error names all that are missing.
    """
    folder = data_folder() / dataset
    packed = {name for name in names if not (folder / name).is_file() and (folder / f"{name}.gz").is_file()}
    missing = [name for name in dict.fromkeys(names) if name not in packed and not (folder / name).is_file()]
    if missing:
        known = remotes(dataset)
        if unknown := [name for name in missing if name not in known]:
            raise InputError(f"the data set {dataset} has no file {', '.join(unknown)}")
        if causes := _download({name: known[name] for name in missing}, folder, progress):
            raise MissingDataError(
                f"{dataset}: could not download {listed(list(causes), 200)} ({next(iter(causes.values()))}). "
                f"Put the files in {folder}, set JFAULT_DATA to a folder that has them under {dataset}/, "
                f"or use --simulated where an experiment offers it. The first is at {known[next(iter(causes))].urls[0]}"
            )
    return [folder / (name + ".gz" * (name in packed)) for name in names]


def _download(wanted: dict[str, Remote], folder: Path, progress: bool) -> dict[str, str]:
    """Download what can be had, and return the cause for each file that cannot."""
    import pooch
    import requests

    downloader = pooch.HTTPDownloader(timeout=(CONNECT_SECONDS, STALL_SECONDS), chunk_size=2**16)
    troubles: defaultdict[str, list[str]] = defaultdict(list)

    def attempt(name: str, url: str) -> str | None:
        host, path = urlsplit(url).netloc, folder / name
        while len(troubles[host]) < CHANCES:
            try:
                pooch.retrieve(url, f"sha256:{wanted[name].sha256}", path.name, path.parent, downloader=downloader)
                path.chmod(path.parent.stat().st_mode & 0o666)  # Pooch leaves it readable by its owner alone.
                troubles[host].clear()
                return None
            except requests.exceptions.SSLError as error:
                troubles[host] += [f"the certificate of {host} was not accepted: {error}"] * CHANCES
            except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
                troubles[host].append(f"no connection to {host}, or it stalled")
                if len(troubles[host]) > 1:  # The last chance goes to another file.
                    break
            except OSError as error:
                return str(error)
            except ValueError:
                return f"the copy at {host} has the wrong SHA-256"
        return troubles[host][-1]

    causes = {}
    logger, was_disabled = pooch.get_logger(), pooch.get_logger().disabled
    logger.disabled = True  # its line for each file would break up the bar
    try:
        with progress_bar(f"Downloading {folder.name}", sum(r.size for r in wanted.values()), progress) as advance:
            for name, remote in wanted.items():
                failures = []
                for url in remote.urls:
                    if (failure := attempt(name, url)) is None:
                        break
                    failures.append(failure)
                else:
                    causes[name] = "; ".join(failures)
                advance(remote.size)
    finally:
        logger.disabled = was_disabled
    return causes
