"""Write a small store of today's schema as SQL, for later releases to prove that they open it."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from app.roles import Role
from app.services import accounts, cases, clocks, decisions, saved_searches, watches
from app.services.search import Query
from app.services.site import Site
from app.settings import Settings
from storage.store import DATABASE_FILE
from tests.stores import add_live_recording, add_recording, look

FOLDER = Path(__file__).parent / "storage" / "stores"


def main():
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Settings().model_copy(update={"data_dir": Path(folder), "database_url": None}))
        add_recording(site, "door", [("ann", 0), ("bo", 20)])
        add_live_recording(site, "yard", [("ann", 0)], hours=1, seconds=20)
        clocks.set_offset(site, "door", 30, "test")
        decisions.confirm(site, 1, "test")
        cases.save(site, "Theft", [1, 3], "A note", "test")
        saved_searches.from_photos(site, Query(look("ann")), "test")
        watches._make(site, Query(look("ann")), [], watches.Terms("A watch"), "test")
        accounts.add(site, "admin", "a long password", Role.admin, "test")
        FOLDER.mkdir(exist_ok=True)
        with closing(sqlite3.connect(Path(folder, DATABASE_FILE))) as connection:
            file = FOLDER / f"{site.store.database.revision()}.sql"
            file.write_text("\n".join(connection.iterdump()) + "\n")


if __name__ == "__main__":
    main()
