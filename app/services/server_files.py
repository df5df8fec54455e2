"""Which of the server's files the app may read. The command line may read any."""

import os
from pathlib import Path

from app.errors import UserError
from app.services.site import Site
from storage.store import DATABASE_FILE


def is_allowed(site: Site, path: Path) -> bool:
    """Links are followed first. No store or backup is allowed: they hold others' uploads."""
    try:
        real = path.resolve()
    except (OSError, RuntimeError, ValueError):
        return False
    folders = (folder.resolve() for folder in site.settings.access.import_folders)
    own = filter(None, (site.settings.data_dir, site.store.media.folder))
    if any(real.is_relative_to(folder.resolve()) for folder in own):
        return False
    stores = (os.path.exists(folder / DATABASE_FILE) for folder in (real, *real.parents))  # noqa: PTH110
    return any(map(real.is_relative_to, folders)) and not any(stores)


def check(site: Site, path: Path) -> Path:
    """The message is the same whether or not the path exists, and does not repeat it."""
    if not is_allowed(site, path):
        folders = ", ".join(map(str, site.settings.access.import_folders)) or "no folder"
        raise UserError(
            f"The app reads files only below {folders}. Move them there, or add their folder to "
            "import_folders under [access] in config.toml."
        )
    return path.resolve()
