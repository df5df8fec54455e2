"""Log-ins and API tokens. Only their hashes are stored."""

import getpass
import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.roles import Identity, Role
from app.services import accounts
from app.services.sightings import fetch
from app.services.site import Site
from app.services.wording import checked_text
from storage.columns import now
from storage.schema import Account, Credential, Event

LONGEST_TOKEN_DAYS = 3660
OWNER = Identity(f"web:{getpass.getuser()}", Role.admin)


def identify(site: Site, secret: str | None) -> Identity | None:
    """While there are no accounts, everyone is the owner."""
    holder = select(Account.name, Account.role, Credential.token_name).join(Credential)
    holder = holder.where(Credential.sha256 == _hash(secret or ""), Credential.ends_at > now())
    with site.store.database.read() as session:
        if not (row := session.execute(holder).first()):
            return None if accounts.any_exist(session) else OWNER
    actor = f"user:{row.name}" if row.token_name is None else f"token:{row.name}/{row.token_name}"
    return Identity(actor, Role(row.role), row.name)


def log_in(site: Site, name: str, password: str, client: str) -> str | None:
    """Return the secret for a cookie. A name that is no account's may be a mistyped password."""
    account = accounts.checked(site, name, password)
    with site.store.database.write() as session:
        known = accounts.find(session, name)
        is_right = (
            account is not None
            and known is not None
            and known.password_hash == account.password_hash
        )
        actor, action = (
            f"user:{known.name}" if known else "unknown",
            "log-in" if is_right else "log-in-failed",
        )
        session.add(Event(actor=actor, action=action, details={"from": client}))
        if not (known and is_right):
            return None
        session.execute(delete(Credential).where(Credential.ends_at < now()))
        return _issue(session, known, None, timedelta(hours=site.settings.access.log_in_hours))


def log_out(site: Site, secret: str, actor: str) -> None:
    with site.store.database.write() as session:
        session.execute(delete(Credential).filter_by(sha256=_hash(secret), token_name=None))
        session.add(Event(actor=actor, action="log-out", details={}))


def add_token(site: Site, account_name: str, name: str, days: float, actor: str) -> str:
    """It has its account's role."""
    name = checked_text(name, "A token's name", accounts.LONGEST_NAME, 1)
    if not 0 < days <= LONGEST_TOKEN_DAYS:
        raise UserError(f"A token lasts for more than 0 and at most {LONGEST_TOKEN_DAYS:,} days.")
    with site.store.database.write() as session:
        account = accounts.named(session, account_name)
        details = {"account": account.name, "token": name}
        session.add(Event(actor=actor, action="token-add", details=details))
        return _issue(session, account, name, timedelta(days=days))


def tokens(site: Site) -> Sequence[Credential]:
    valid = select(Credential).where(Credential.token_name.is_not(None), Credential.ends_at > now())
    with site.store.database.read() as session:
        return session.scalars(valid.order_by(Credential.id)).all()


def remove_token(site: Site, token_id: int, actor: str) -> None:
    with site.store.database.write() as session:
        session.delete(token := fetch(session, Credential, token_id, "token"))
        details = {"account": token.account.name, "token": token.token_name}
        session.add(Event(actor=actor, action="token-remove", details=details))


def _issue(session: Session, account: Account, token_name: str | None, lasting: timedelta) -> str:
    secret = secrets.token_urlsafe(32)
    credential = Credential(sha256=_hash(secret), token_name=token_name, ends_at=now() + lasting)
    credential.account = account
    session.add(credential)
    return secret


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
