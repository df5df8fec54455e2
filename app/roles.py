"""Who is asking, and what they may do. It stands alone so that `--help` need not load the store."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """Each may do all that the one before may."""

    viewer = "viewer"
    investigator = "investigator"
    admin = "admin"


@dataclass(frozen=True)
class Identity:
    actor: str
    role: Role
    account: str | None = None
    """None while there are no accounts."""

    def may(self, needed: Role) -> bool:
        return list(Role).index(self.role) >= list(Role).index(needed)
