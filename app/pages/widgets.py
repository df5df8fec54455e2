"""Pieces that pages share. Users' text goes through HTML escaping, never through Markdown."""

from html import escape
from typing import Literal

import streamlit as st

ACTOR = "web"


def notice(kind: Literal["info", "warning", "error"], text: str) -> None:
    role = "alert" if kind == "error" else "status"
    st.html(f'<div class="notice {kind}" role="{role}">{escape(text)}</div>')
