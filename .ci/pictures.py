"""Makes the README's pictures from the demo: a frame of its live view, a run on the board, and a report."""

import contextlib
import io
import os
import pty
import re
import shutil
import subprocess
import sys
import termios
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

IMAGES = Path(__file__).resolve().parents[1] / "docs/images"
# The demo's home, repository and Python all lie here, so that the pictures show no path of their maker.
STAGE = Path("/tmp/demo")
FOUNDRY = [str(STAGE / "venv/bin/python"), "-m", "foundry"]
ENVIRONMENT = {"HOME": str(STAGE), "PATH": os.environ["PATH"], "TERM": "xterm-256color", "PYTHONUTF8": "1"}
ROWS, COLUMNS = 30, 92

# The live view draws each frame whole, between turning line wrap off and erasing what is below.
FRAME = re.compile(r"\x1b\[\?7l\r(.*?)\x1b\[J", re.DOTALL)
COLOURS = ["20242a", "f28f88", "6fcb9a", "e3b65c", "8fb4f2", "c9a0e8", "6fc3d6", "e3e6ea"]
THEME = TerminalTheme((25, 28, 32), (227, 230, 234), [tuple(bytes.fromhex(each)) for each in COLOURS])
# Rich exports reverse video in the foreground's colour, where a terminal uses the background's.
WINDOW = """<style>span[style*=background] {{ color: {background} !important }}</style>
<pre style="display: inline-block; padding: 22px 26px; color: {foreground};
background: {background}; font: 14px/1.4 'DejaVu Sans Mono', Menlo, monospace">{code}</pre>"""


def demo_on_a_terminal():
    """All that the demo wrote."""
    pid, terminal = pty.fork()
    if pid == 0:
        termios.tcsetwinsize(0, (ROWS, COLUMNS))
        os.chdir(STAGE)
        os.execve(FOUNDRY[0], [*FOUNDRY, "demo", "bill"], ENVIRONMENT)
    written = b""
    with contextlib.suppress(OSError):  # Linux reports the other side's close as EIO.
        while chunk := os.read(terminal, 65536):
            written += chunk
    if os.waitpid(pid, 0)[1]:
        sys.exit(f"The demo failed:\n{written.decode()}")
    return written.decode().replace("\r\n", "\n")


def frame_of_the_repair(written):
    """The last frame in which the builder is at work, before its envelope fills the view."""
    frames = [Text.from_ansi(frame.replace("\x1b[K", "").rstrip()) for frame in FRAME.findall(written)]
    building = [frame for frame in frames if re.search(r"● +build", frame.plain) and "{" not in frame.plain]
    if not building:
        sys.exit("The live view never showed the builder at work. Has its layout changed?")
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(building[-1], end="")
    return console.export_html(theme=THEME, code_format=WINDOW, inline_styles=True)


def save(screenshot, name):
    IMAGES.mkdir(exist_ok=True)
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(IMAGES / name, optimize=True)
    print(f"Wrote docs/images/{name}")


def photograph(chromium, frame, report, board):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-lcd-text"])
        page = browser.new_page(viewport={"width": 900, "height": 700}, device_scale_factor=2)
        page.set_content(frame)
        save(page.locator("pre").screenshot(), "terminal.png")
        page.goto(report.as_uri())
        for file in page.locator(".changes .file > summary").all():
            file.click()
        save(down_to(page, page.get_by_role("region", name="Phases")), "report.png")
        page.set_viewport_size({"width": 900, "height": 1130})
        page.goto(board)
        page.get_by_role("link", name="unproven").click()
        page.locator(".commentable .line.added").first.click(position={"x": 8, "y": 8})
        page.keyboard.type("Keep a test for a tip that is above the least.")
        save(page.screenshot(), "board.png")


def down_to(page, part):
    page.evaluate("scrollTo(0, 0)")
    box = part.bounding_box()
    top = {"x": 0, "y": 0, "width": 900, "height": box["y"] + box["height"] + 30}
    return page.screenshot(full_page=True, clip=top)


def main():
    chromium = shutil.which("chromium") or sys.exit("chromium was not found. Install it, and put it on PATH.")
    try:
        STAGE.mkdir(mode=0o700)
    except FileExistsError:
        sys.exit(f"{STAGE} is in the way. Move it, and try again.")
    try:
        (STAGE / "venv").symlink_to(sys.prefix)
        frame = frame_of_the_repair(demo_on_a_terminal())
        report = STAGE / "report.html"
        there = {"cwd": STAGE / "bill", "env": ENVIRONMENT}
        subprocess.run([*FOUNDRY, "show", "--html", report], check=True, **there)
        with subprocess.Popen([*FOUNDRY, "web", "--no-open"], stdout=subprocess.PIPE, **there) as server:
            try:
                photograph(chromium, frame, report, server.stdout.readline().decode().strip())
            finally:
                server.terminate()
    finally:
        shutil.rmtree(STAGE)


if __name__ == "__main__":
    main()
