"""Record the connections of a whole run, as a user would start it, from converting models on."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from app.services import cases
from benchmarks.common import command, running_app

ADDRESS = re.compile(r'port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"')
DNS_PORT = "53"


def test_only_loopback_is_contacted(shared, site, browser, footage, photos, tmp_path, monkeypatch):
    if not shutil.which("strace") and not os.environ.get("CI"):
        pytest.skip("needs strace")
    # Some libraries fall silent under CI or pytest, and proxies would hide where a call goes.
    for name in list(os.environ):
        if not name.startswith("CROSSCAM_") and name not in ("PATH", "PYTHONPATH"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CROSSCAM_CACHE_DIR", str(tmp_path / "cache"))
    log = tmp_path / "connections"
    tracing = [
        "strace",
        "-DfA",
        "--seccomp-bpf",
        "-e",
        "connect,sendto,sendmsg,sendmmsg",
        "-o",
        log,
    ]

    def run(*arguments):
        subprocess.run([*tracing, *command(*arguments)], check=True)

    run("index", footage)
    cases.save(site, "theft", [1], "", "test")
    run("export-case", "theft", tmp_path / "theft.zip")
    run("camera", "add", "Replay", min(footage.iterdir()))
    with running_app(site.settings.data_dir, under=tracing) as port:
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}")
        page.locator("input[type=file]").set_input_files(photos / "pale.jpg")
        expect(page.locator(".card").first).to_be_visible()
        page.goto(f"http://127.0.0.1:{port}/live")
        expect(page.locator(".tile")).to_contain_text("frames/s")
    probe = f"import socket; socket.socket().connect_ex(('127.0.0.1', {port}))"
    subprocess.run([*tracing, sys.executable, "-c", probe], check=True)
    contacted = set(ADDRESS.findall(log.read_text()))
    assert (str(port), "127.0.0.1") in contacted, "the recording misses connections"
    assert [(p, a) for p, a in contacted if p == DNS_PORT or not is_loopback(a)] == []


def is_loopback(address):
    return ipaddress.ip_address(address).is_loopback
