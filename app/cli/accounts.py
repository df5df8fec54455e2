"""`crosscam user` and `crosscam token`."""

import sys
from typing import Annotated

import typer

from app.cli.terminal import actor, open_site, results
from app.roles import Role

user = typer.Typer(name="user", help="Manage who may log in to the app.", no_args_is_help=True)
token = typer.Typer(name="token", help="Manage API tokens.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The account.")]


@user.command("add")
def add_user(
    name: Name, role: Annotated[Role, typer.Option(help="The first must be admin.")]
) -> None:
    """Add an account. The password is asked for, or read from a pipe."""
    from app.services import accounts

    accounts.add(open_site(), name, _new_password(), role, actor())


@user.command("list")
def list_users() -> None:
    """Show the accounts and their roles."""
    from app.services import accounts

    for account in accounts.listed(open_site()):
        results.print(f"{account.name}: {account.role}", soft_wrap=True)


@user.command()
def password(name: Name) -> None:
    """Set an account's password, and end its log-ins."""
    from app.services import accounts

    accounts.set_password(open_site(), name, _new_password(), actor())


@user.command()
def role(name: Name, role: Annotated[Role, typer.Argument()]) -> None:
    """Change an account's role."""
    from app.services import accounts

    accounts.set_role(open_site(), name, role, actor())


@user.command("remove")
def remove_user(name: Name) -> None:
    """Remove an account, with its log-ins and tokens."""
    from app.services import accounts

    accounts.remove(open_site(), name, actor())


@token.command("add")
def add_token(
    account: Name,
    name: Annotated[str, typer.Option(help="What the audit log calls it.")],
    days: Annotated[float, typer.Option(help="Until it expires.")] = 90,
) -> None:
    """Print a new token that has an account's role. It is shown only once."""
    from app.services import credentials

    print(credentials.add_token(open_site(), account, name, days, actor()))


@token.command("list")
def list_tokens() -> None:
    """Show the tokens that are valid."""
    from app.services import credentials

    for each in credentials.tokens(open_site()):
        line = f"{each.id}: {each.token_name}, as {each.account.name}, until {each.ends_at:%F}"
        results.print(line, soft_wrap=True)


@token.command("remove")
def remove_token(
    token_id: Annotated[int, typer.Argument(help="As `token list` shows it.")],
) -> None:
    """Revoke a token."""
    from app.services import credentials

    credentials.remove_token(open_site(), token_id, actor())


def _new_password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
