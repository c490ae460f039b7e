import html
import json
import os
import re
import shutil
import subprocess

import pytest

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,900 --virtual-time-budget=5000"
)
WATCH = """<script>
const problems = [];
addEventListener("error", (event) => problems.push(event.message ?? "an image failed"), true);
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
</script>"""
PROBE = """<script>
addEventListener("load", async () => {
  const value = await (async () => { %s })().catch((error) => problems.push(String(error)));
  document.body.textContent = JSON.stringify({ value, problems });
});
</script>"""


@pytest.fixture
def browser(tmp_path):
    """`browser(page, script)` opens a copy of the page alone, runs the script as the body of an
    async function and returns its value. Script errors and requests for other files fail."""
    chromium = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("Chromium is not installed")

    def run(page, script):
        copy = tmp_path / "probed.html"
        text = page.read_text("utf-8").replace("<title>", WATCH + "<title>", 1)
        copy.write_text(text + PROBE % script, "utf-8")
        command = [chromium, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            command.append("--no-sandbox")
        command += ["--dump-dom", copy.as_uri()]
        dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
        answer = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
        assert answer["problems"] == []
        return answer["value"]

    return run
