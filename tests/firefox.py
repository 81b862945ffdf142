"""Headless Firefox over WebDriver BiDi, with the few calls of Playwright's that the tests use.

Playwright itself drives only its own build of Firefox.
"""

import json
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

from websockets.sync.client import connect

from tests.browser import PATIENCE

NO_NETWORK = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.safebrowsing.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
}
KEYS = {"Tab": "\ue004", "PageDown": "\ue00f", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}


@contextmanager
def launched(path, profile):
    settings = (f'user_pref("{name}", {json.dumps(value)});' for name, value in NO_NETWORK.items())
    (profile / "user.js").write_text("\n".join(settings))
    line = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            note = profile / "WebDriverBiDiServer.json"
            while not (note.exists() and note.stat().st_size):
                assert process.poll() is None, "Firefox did not start"
                time.sleep(0.1)
            address = "ws://{ws_host}:{ws_port}/session".format_map(json.loads(note.read_text()))
            patient = {"open_timeout": PATIENCE, "ping_interval": None}
            with connect(address, max_size=None, proxy=None, **patient) as socket:
                yield Firefox(socket)
        finally:
            process.kill()


class Firefox:
    """Its one tab."""

    def __init__(self, socket):
        self.socket, self.numbers, self.problems = socket, count(), []
        self.call("session.new", capabilities={})
        self.tab = self.call("browsingContext.create", type="tab")["context"]
        # Only to our tab, as Firefox's own start page logs things whenever it gets to them.
        events = ["log.entryAdded", "browsingContext.userPromptOpened"]
        self.call("session.subscribe", events=events, contexts=[self.tab])
        self.keyboard = SimpleNamespace(press=self.press)
        self.mouse = SimpleNamespace(click=self.click)

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        while (reply := json.loads(self.socket.recv(PATIENCE)))["type"] == "event":
            self.problems.append(reply["params"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, url, width, height):
        size = {"width": width, "height": height}
        self.call("browsingContext.setViewport", context=self.tab, viewport=size)
        self.call("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def evaluate(self, script):
        expression = f"Promise.resolve({script}).then((value) => JSON.stringify(value ?? null))"
        reply = self.call(
            "script.evaluate",
            expression=expression,
            target={"context": self.tab},
            awaitPromise=True,
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def screenshot(self, full_page):
        origin = "document" if full_page else "viewport"
        picture = self.call("browsingContext.captureScreenshot", context=self.tab, origin=origin)
        return b64decode(picture["data"])

    def press(self, key):
        self.act(
            "key", [{"type": f"key{way}", "value": KEYS.get(key, key)} for way in ("Down", "Up")]
        )

    def click(self, x, y):
        presses = [{"type": f"pointer{way}", "button": 0} for way in ("Down", "Up")]
        self.act("pointer", [{"type": "pointerMove", "x": round(x), "y": round(y)}, *presses])

    def act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.call("input.performActions", context=self.tab, actions=[source])
