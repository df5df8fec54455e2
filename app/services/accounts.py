"""Local accounts and their roles."""

import unicodedata
from collections.abc import Sequence
from datetime import timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from sqlalchemy import delete, exists, func, select
from sqlalchemy.orm import Session

from app.errors import UserError
from app.roles import Role
from app.services import audit
from app.services.site import Site
from app.services.wording import checked_text
from storage.columns import now
from storage.schema import Account, Credential, Event

LONGEST_NAME = 64
SHORTEST_PASSWORD, LONGEST_PASSWORD = 10, 256
MOST_GUESSES, GUESSING_TIME = 5, timedelta(minutes=5)
_HASHER = PasswordHasher()


def any_exist(session: Session) -> bool:
    return bool(session.scalar(select(exists(Account.id))))


def listed(site: Site) -> Sequence[Account]:
    with site.store.database.read() as session:
        return session.scalars(select(Account).order_by(Account.name)).all()


def add(site: Site, name: str, password: str, role: Role, actor: str) -> None:
    name = checked_text(plain_name(name), "An account's name", LONGEST_NAME, 1)
    if not name.isprintable():
        raise UserError("An account's name cannot hold control characters.")
    hashed = _hashed(password)
    with site.store.database.write() as session:
        if find(session, name):
            raise UserError(f"There is already an account named {name}.")
        session.add(Account(name=name, password_hash=hashed, role=role))
        _finish(session, "account-add", actor, account=name, role=role)


def set_role(site: Site, name: str, role: Role, actor: str) -> None:
    with site.store.database.write() as session:
        account = named(session, name)
        account.role = role
        _finish(session, "account-role", actor, account=account.name, role=role)


def set_password(site: Site, name: str, password: str, actor: str) -> None:
    """This ends the account's log-ins. Its API tokens stay."""
    hashed = _hashed(password)
    with site.store.database.write() as session:
        account = named(session, name)
        account.password_hash = hashed
        session.execute(delete(Credential).filter_by(account_id=account.id, token_name=None))
        _finish(session, "account-password", actor, account=account.name)


def change_own_password(site: Site, name: str, old: str, new: str, actor: str) -> None:
    failed = select(func.count()).where(Event.actor == actor, Event.action == "password-failed")
    with site.store.database.read() as session:
        recent = session.scalar(failed.where(Event.created_at > now() - GUESSING_TIME)) or 0
    if recent >= MOST_GUESSES:
        raise UserError("Too many attempts. Wait five minutes.")
    if not checked(site, name, old):
        audit.record(site, actor, "password-failed")
        raise UserError("The current password is wrong.")
    set_password(site, name, new, actor)


def remove(site: Site, name: str, actor: str) -> None:
    with site.store.database.write() as session:
        session.delete(account := named(session, name))
        _finish(session, "account-remove", actor, account=account.name)


def checked(site: Site, name: str, password: str) -> Account | None:
    """An unknown name costs a hash too, so that the time taken gives no names away."""
    with site.store.database.read() as session:
        account = find(session, name)
    if account is None:
        _HASHER.hash(password)
        return None
    try:
        _HASHER.verify(account.password_hash, _normal(password))
    except VerifyMismatchError:
        return None
    return account


def find(session: Session, name: str) -> Account | None:
    return session.scalar(select(Account).filter_by(name=plain_name(name)))


def named(session: Session, name: str) -> Account:
    if (account := find(session, name)) is None:
        raise UserError(f"There is no account named {name}.")
    return account


def plain_name(name: str) -> str:
    return _normal(name).strip().casefold()


def _normal(text: str) -> str:
    """Keyboards spell an accented letter in more than one way."""
    return unicodedata.normalize("NFKC", text)


def _hashed(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise UserError(f"A password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.")
    return _HASHER.hash(_normal(password))


def _finish(session: Session, action: str, actor: str, **details: str) -> None:
    has_admin = session.scalar(select(exists().where(Account.role == Role.admin)))
    if any_exist(session) and not has_admin:
        raise UserError("While there are accounts, one must be an admin.")
    session.add(Event(actor=actor, action=action, details=details))
