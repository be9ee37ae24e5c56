"""The three reports in a real browser, on a phone's width and a desktop's."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest

from rareratio.cli import main

MARKUP = (
    "<b id=injected>熱</b> $\\nosuch$ & a name that goes_on_and_on_without_any_space_in_it_at_all"
)
MEASURE = """
<pre id=found></pre><script>
const all = () => [...document.querySelectorAll("iframe")];
onload = () => found.textContent = JSON.stringify(all().map(frame => {
  const page = frame.contentDocument, images = [...page.images];
  page.querySelectorAll("details").forEach(folded => folded.open = true);
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    drawn: images.map(image => image.naturalWidth > 0 && image.src.startsWith("data:")),
    outside: page.querySelectorAll("script, a, #injected, link:not([href^='data:'])").length,
    opening: page.querySelector("header").innerText,
  };
}));
</script>
"""


def test_reports_fit_the_screen_draw_every_chart_and_keep_text_as_text(tmp_path, monkeypatch):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None and not os.environ.get("CI"):
        pytest.skip("needs chromium")
    assert browser, "CI must install chromium"
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 600))
    table = pl.DataFrame({MARKUP: x[0], "wear": x[1], "y": rng.logistic(size=600) < 2 * x[0] - 2})
    table.write_csv("all.csv")
    table.filter("y").write_csv("events.csv")
    commands = {
        "fit": "all.csv --event y --groups 1 --folds 2",
        "compare": "--source all.csv --target events.csv --ignore y --method logistic",
        "presence": "--background all.csv --presence events.csv --ignore y --folds 2",
    }
    frames = ""
    for name, words in commands.items():
        assert main([name, *words.split(), "--out", name]) == 0
        page = html.escape((tmp_path / name / "report.html").read_text("utf-8"))
        frames += "".join(f'<iframe width={w} srcdoc="{page}"></iframe>' for w in (340, 1400))
    (tmp_path / "all.html").write_text(f"<meta charset=utf-8>{frames}{MEASURE}", "utf-8")

    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = [
        browser,
        *options,
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "all.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True)
    pages = json.loads(html.unescape(re.search('<pre id="found">(.*?)</pre>', shown.stdout)[1]))

    assert len(pages) == 6
    for page in pages:
        assert (page["overflow"], page["outside"]) == (0, 0)
        assert len(page["drawn"]) >= 3
        assert all(page["drawn"])
        assert MARKUP in page["opening"]
