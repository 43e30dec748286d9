"""Drives headless Chromium through its DevTools protocol."""

import asyncio
import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

import aiohttp
import pytest

from harness.processes import wait_for

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1280,900 --remote-debugging-port=0"
)


def program(name):
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


class Tab:
    def __init__(self, run, socket):
        self.events = []
        self._run, self._socket, self._ids = run, socket, count()
        for domain in ("Log", "Network", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        self._run(
            self._socket.send_json({"id": next(self._ids), "method": method, "params": params})
        )
        while "id" not in (message := self._run(self._socket.receive_json(timeout=60))):
            self.events.append(message)
        return message.get("result", {})

    def value(self, script):
        """None if it fails, as it can while a page loads."""
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return answer.get("result", {}).get("value")

    def text(self, selector):
        return self.value(f"document.querySelector({selector!r}).innerText") or ""

    def open(self, url):
        self.call("Page.navigate", url=url)
        wait_for(lambda: self.value("document.readyState") == "complete")

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]


@contextmanager
def browser(profile):
    flags = [*FLAGS.split(), f"--user-data-dir={profile}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command, port_file = (
        [program("chromium"), *flags, "about:blank"],
        profile / "DevToolsActivePort",
    )

    async def connect(port):
        session = aiohttp.ClientSession()
        tab = await (await session.put(f"http://127.0.0.1:{port}/json/new")).json()
        return session, await session.ws_connect(tab["webSocketDebuggerUrl"], max_msg_size=0)

    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as process,
        asyncio.Runner() as runner,
    ):
        try:
            port = wait_for(lambda: port_file.exists() and port_file.read_text().split())[0]
            session, socket = runner.run(connect(port))
            try:
                yield Tab(runner.run, socket)
            finally:
                runner.run(session.close())
        finally:
            process.terminate()
