"""JupyterLab with a notebook open in Chromium, and `tta serve`, on localhost. Tests and benchmarks use them."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def served(*arguments):
    """`tta serve`, with its process and its links by name. The owner's is under "Owner"."""
    command = [sys.executable, "-m", "tta_lib", "serve", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            links, printed = {}, ""
            for line in server.stdout:
                printed += line
                links |= dict(re.findall(r"^(?:Judge )?(.+): (http://\S+)", line))
                if line.startswith("Send each"):
                    break
            assert links, printed
            yield server, links
        finally:
            server.kill()


def call(link, **request):
    """What a page does. Returns the query that it is to show, and the status."""
    sent = urllib.request.Request(f"{link}act", json.dumps(request).encode(), {"Content-Type": "application/json"})
    with DIRECT.open(sent, timeout=60) as response:
        reply = json.load(response)
    return reply["shown"], reply["status"]


@contextmanager
def opened(notebook, width=1400, height=1500):
    from playwright.sync_api import sync_playwright

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], secrets.token_hex()
    options = [
        f"--port={port}", "--ip=127.0.0.1", f"--IdentityProvider.token={token}", "--no-browser",
        "--expose-app-in-browser", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", *["--allow-root"] * (os.geteuid() == 0),
    ]  # fmt: skip
    private = {f"JUPYTER_{kind}_DIR": str(notebook.parent / f".{kind}") for kind in ("CONFIG", "DATA", "RUNTIME")}
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=notebook.parent,
        env=os.environ | private,
        stderr=subprocess.DEVNULL,
    )
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.2)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
            page = browser.new_page(viewport={"width": width, "height": height})
            page.set_default_timeout(180_000)
            page.goto(f"http://127.0.0.1:{port}/lab/tree/{notebook.name}?token={token}")
            yield page
    finally:
        server.terminate()
        server.wait(60)


def idle(page):
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'")


def run_all(page):
    idle(page)
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
