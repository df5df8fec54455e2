"""Checking that an exported zip is the one that was made."""

import hashlib
import zipfile
import zlib
from collections import Counter
from pathlib import Path

from sqlalchemy import select

from app.services.site import Site
from storage.schema import Export

SUMS = "SHA256SUMS"
LARGEST_SUMS_BYTES = 10**7


def faults_inside(path: Path) -> list[str]:
    """Compare the files in a zip with its own list of hashes."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = Counter(archive.namelist())
            if SUMS not in names:
                return [f"It has no {SUMS}."]
            with archive.open(SUMS) as file:
                lines = file.read(LARGEST_SUMS_BYTES).decode(errors="replace").splitlines()
            listed = {line[66:]: line[:64] for line in lines}
            faults = [f"{name} is in it twice." for name, count in names.items() if count > 1]
            faults += [f"{name} has been added." for name in sorted(names.keys() - {SUMS, *listed})]
            for name, sha256 in listed.items():
                if name not in names:
                    faults.append(f"{name} is missing.")
                    continue
                with archive.open(name) as file:
                    if hashlib.file_digest(file, "sha256").hexdigest() != sha256:  # type: ignore[call-overload]
                        faults.append(f"{name} has been changed.")
            return faults
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        return [f"It is damaged, or not a zip: {error}."]


def recorded_export(site: Site, sha256: str) -> Export | None:
    with site.store.database.read() as session:
        return session.scalar(select(Export).filter_by(sha256=sha256))
