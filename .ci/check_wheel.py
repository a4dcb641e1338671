"""Builds the distribution and tries it as a user would get it, away from the checkout."""

import os
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def build(folder):
    """The wheel is made from the sdist, so it lacks whatever the sdist lacks."""
    subprocess.run([sys.executable, "-m", "build", "--quiet", "--outdir", folder, CHECKOUT], check=True)
    [wheel] = folder.glob("*.whl")
    return wheel


def check_contents(wheel):
    listing = subprocess.check_output(["git", "ls-files", "foundry"], cwd=CHECKOUT, text=True)
    with zipfile.ZipFile(wheel) as archive:
        if missing := set(listing.splitlines()) - set(archive.namelist()):
            sys.exit(f"{wheel.name} lacks {', '.join(sorted(missing))}.")


def run_demo(wheel, scratch):
    programs = scratch / "venv/bin"
    venv.create(programs.parent, symlinks=True, with_pip=True)
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", wheel]
    subprocess.run([programs / "python", *install], cwd=scratch, check=True)
    home = scratch / "home"
    home.mkdir()
    env = {"HOME": str(home), "TMPDIR": str(scratch), "PATH": os.environ["PATH"]}
    subprocess.run([programs / "foundry", "demo", "sample"], cwd=home, env=env, check=True)
    report = ["show", "--html", scratch / "report.html"]
    subprocess.run([programs / "foundry", *report], cwd=home / "sample", env=env, check=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        wheel = build(scratch / "dist")
        check_contents(wheel)
        run_demo(wheel, scratch)
        print(f"\n{wheel.name} is complete, runs the demo and writes its report.")


if __name__ == "__main__":
    main()
