"""Managing accounts and tokens, and one's own password."""

from html import escape

import streamlit as st

from app.addresses import LOG_OUT_PATH
from app.errors import UserError
from app.pages.widgets import actor, changing, identity, notice, panel, showing_errors, text
from app.roles import Role
from app.services import accounts, credentials
from app.services.site import Site
from app.services.wording import full_time


def show_own_account(site: Site) -> None:
    st.header("Account")
    name = identity().account or ""
    text(f"You are logged in as {name}, with the {identity().role} role.")
    target = f'method="post" action="{LOG_OUT_PATH}"'
    panel(f'<form class="log-out" {target}><button>Log out</button></form>', "log-out")
    with st.form("password", clear_on_submit=True, width=420):
        old = st.text_input("Current password", type="password", autocomplete="current-password")
        new = st.text_input("New password", type="password")
        is_changing = st.form_submit_button("Change the password")
    with showing_errors():
        if is_changing:
            accounts.change_own_password(site, name, old, new, actor(Role.viewer))
            notice("info", "The password is changed.")


def show_accounts(site: Site) -> None:
    listed = accounts.listed(site)
    if not listed:
        notice(
            "info", "There are no accounts, so only this computer is served. Add an admin first."
        )
    rows = "".join(
        f"<tr><th>{escape(a.name)}</th><td>{a.role.capitalize()}</td></tr>" for a in listed
    )
    st.html(f'<table class="facts">{rows}</table>')
    adding, altering = st.columns(2, gap="large")
    with adding, st.form("account", clear_on_submit=True):
        name, password = st.text_input("Name"), st.text_input("Password", type="password")
        role = st.selectbox(
            "Role", list(Role) if listed else [Role.admin], format_func=str.capitalize
        )
        if st.form_submit_button("Add the account", type="primary"):
            with changing("The account is added."):
                accounts.add(site, name, password, role, actor(Role.admin))
    if listed:
        with altering:
            _offer_changes(site, [account.name for account in listed])
        _show_tokens(site, [account.name for account in listed])


def _offer_changes(site: Site, names: list[str]) -> None:
    with st.form("altering", clear_on_submit=True):
        name = st.selectbox("Account to change", names, None)
        password = st.text_input("New password", type="password", placeholder="Unchanged")
        role = st.selectbox("New role", list(Role), None, str.capitalize, placeholder="Unchanged")
        with st.container(horizontal=True):
            is_changing, is_removing = map(st.form_submit_button, ("Change it", "Remove it"))
    if name and (is_changing or is_removing):
        with changing("Done."):
            if is_removing and len(names) == 1:  # That would leave the app without a log-in.
                raise UserError("Only `crosscam user remove` removes the last account.")
            if is_removing:
                accounts.remove(site, name, actor(Role.admin))
            if is_changing and password:
                accounts.set_password(site, name, password, actor(Role.admin))
            if is_changing and role:
                accounts.set_role(site, name, role, actor(Role.admin))


def _show_tokens(site: Site, names: list[str]) -> None:
    st.subheader("API tokens")
    with (
        st.form("token", clear_on_submit=True, border=False),
        st.container(horizontal=True, vertical_alignment="bottom"),
    ):
        account, name = st.selectbox("Acts as", names), st.text_input("Name of the token")
        days = st.number_input("Days", 1, credentials.LONGEST_TOKEN_DAYS, 90)
        is_adding = st.form_submit_button("Add the token")
    with st.container(), showing_errors():
        if is_adding:
            secret = credentials.add_token(site, account, name, days, actor(Role.admin))
            notice("info", f"Copy it now, because it is not shown again:\n{secret}")
    rows = "".join(
        f"<tr><th>{escape(token.token_name or '')}</th><td>{escape(token.account.name)}</td>"
        f"<td>Until {full_time(token.ends_at.astimezone(site.settings.time_zone))}</td>"
        f'<td><button data-action="revoke" data-id="{token.id}">Revoke</button></td></tr>'
        for token in credentials.tokens(site)
    )
    if click := panel(f'<table class="facts">{rows}</table>', "tokens"):
        with changing():
            credentials.remove_token(site, click.id, actor(Role.admin))
