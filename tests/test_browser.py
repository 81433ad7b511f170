"""The live notebook in JupyterLab, with real clicks and a kernel restart."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time

import nbformat
import pandas as pd
import pytest
from helpers import ROOT, questions

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x onerror=document.title='hacked'> $5 and $6"


@pytest.fixture
def lab(tmp_path, sources):
    rows = [{"Question": f"{MARKUP} {e.question}", "Passage": f"{e.context} {MARKUP}"} for e in questions(12)]
    pd.DataFrame(rows).to_csv(tmp_path / "questions.csv", index=False)
    notebook = nbformat.read(ROOT / "notebooks" / "08_live_feedback.ipynb", 4)
    notebook.cells[2].source += f"\nsources = {sources!r}\nquestions = 'questions.csv'"
    nbformat.write(notebook, tmp_path / "live.ipynb")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port, token = probe.getsockname()[1], secrets.token_hex()
    options = [
        f"--port={port}",
        "--ip=127.0.0.1",
        f"--IdentityProvider.token={token}",
        "--no-browser",
        "--expose-app-in-browser",
    ]
    options += [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    private = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, *["--allow-root"] * (os.geteuid() == 0)],
        cwd=tmp_path,
        env=os.environ | private,
    )
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/lab/tree/live.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(60)


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
def test_clicks_reach_the_journal_and_survive_a_restart(lab, tmp_path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = [
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet).new_page(
            viewport={"width": 1400, "height": 1500}
        )
        page.set_default_timeout(180_000)
        page.goto(lab)

        def run_all():
            page.wait_for_function(
                "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
            )
            page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")

        def click(button, before):
            page.get_by_text(f"{before} verdicts in").wait_for()
            shown = page.locator(".jupyter-widgets p:has(span)").all_inner_texts()
            page.get_by_role("button", name=button).click()
            page.get_by_text(f"{before + 1} verdicts in").wait_for()
            page.wait_for_timeout(500)  # the question follows the count
            return [text[3:] for text in shown]

        run_all()
        wanted = [click("A is better", 0)[0], click("B is better", 1)[1]]
        heading = page.locator(".jupyter-widgets h3")
        waiting = heading.inner_text()
        assert waiting.startswith(MARKUP) and page.locator(".jupyter-widgets mark").count() >= 2
        assert not page.locator(".jupyter-widgets img, .jupyter-widgets mjx-container").count()
        page.screenshot(path=tmp_path / "panel.png")

        page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        run_all()
        assert heading.inner_text() == waiting
        click("No preference", 2)

    events = [json.loads(line) for line in (tmp_path / "runs/live/events.jsonl").read_text().splitlines()]
    choices = [event["choice"] for event in events if event["event"] == "verdict"]
    chosen = [
        (events[0]["passages"][q["passage"]], q["candidates"][c])
        for q, c in zip(events[0]["queries"], choices[:2], strict=False)
    ]
    assert [passage[span[0] : span[1]] for passage, span in chosen] == wanted and choices[2:] == ["neither"]
