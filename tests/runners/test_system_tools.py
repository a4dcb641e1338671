"""What needs a program that not every machine has."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.e2e.test_encodings import check_a_run, library  # noqa: F401
from tests.e2e.test_replay import rejected_run
from tests.runners import required
from tests.support.driving import FOUNDRY


def test_a_run_with_text_and_paths_that_latin_1_lacks(library, tmp_path):  # noqa: F811
    name = "en_US.ISO8859-1"
    if shutil.which("localedef"):
        subprocess.run(["localedef", "-i", "en_US", "-f", "ISO-8859-1", tmp_path / name], capture_output=True)
        library.env["LOCPATH"] = str(tmp_path)
    library.env["LC_ALL"] = name
    charmap = subprocess.run(["locale", "charmap"], env=library.environment, capture_output=True)
    assert b"8859" in charmap.stdout, "No Latin-1 locale can be made. Install `locales`, then run this again."

    check_a_run(library, "latin-1", "latin-1")


def test_the_examples_of_the_debugging_page_work(project):
    required.programs("bash", "jq")
    rejected_run(project)
    page = (Path(__file__).parents[2] / "docs/reference/debugging.md").read_text()
    examples = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    assert examples
    for example in examples:
        script = f'set -o pipefail; foundry() {{ {shlex.join(FOUNDRY)} "$@"; }}; {example}'
        done = subprocess.run(["bash", "-c", script], cwd=project.repo.path, capture_output=True)
        assert done.returncode == 0 and (done.stdout or " > " in example), (example, done.stderr)
