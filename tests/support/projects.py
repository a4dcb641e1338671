"""Projects as real tools leave them, made without a network."""

import hashlib
import json
import os
import shlex
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

from tests.support.repos import GitRepo

CRATE = {
    "Cargo.toml": '[package]\nname = "x"\nversion = "0.1.0"\n',
    "src/main.rs": 'fn main() { print!("hi") }\n',
}
CALC = "def add(a, b):\n    return a + b\n\n\ndef main():\n    print(__file__)\n"
CALC_TEST = """\
import unittest

import calc


class Adding(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)
"""


@dataclass
class Virtualenv:
    path: Path

    @classmethod
    def create(cls, path, **options):
        venv.create(path, symlinks=True, **options)
        return cls(path)

    @property
    def site(self):
        return Path(sysconfig.get_path("purelib", "venv", {"base": str(self.path)}))

    def activated(self):
        return {"VIRTUAL_ENV": str(self.path), "PATH": f"{self.path / 'bin'}:{os.environ['PATH']}"}

    def install(self, name, files, *, source=None, editable=False):
        """Records `files`, relative to site-packages, as the distribution `name`."""
        info = f"{name}-1.0.dist-info"
        files = {**files, f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"}
        if source:
            origin = {"url": source.as_uri(), "dir_info": {"editable": True} if editable else {}}
            files[f"{info}/direct_url.json"] = json.dumps(origin)
        files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
        for file, text in files.items():
            (self.site / file).parent.mkdir(parents=True, exist_ok=True)
            (self.site / file).write_text(text)

    def add_script(self, name, module):
        python = str(self.path / "bin/python")
        through_sh = f"/bin/sh\n'''exec' {shlex.quote(python)} \"$0\" \"$@\"\n' '''"
        script = self.path / "bin" / name
        script.write_text(f"#!{through_sh if ' ' in python else python}\nfrom {module} import main\nmain()\n")
        script.chmod(0o755)

    def fingerprint(self):
        files = (path for path in self.path.rglob("*") if path.is_file() and not path.is_symlink())
        return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def python_project(path, package="src/calc"):
    """A package `calc`, whose one unittest test wants `add(2, 3)` to be 5."""
    files = {
        ".gitignore": ".venv/\n__pycache__/\n",
        "pyproject.toml": '[project]\nname = "calc"\nversion = "1.0"\n',
        f"{package}/__init__.py": CALC,
        "tests/test_calc.py": CALC_TEST,
    }
    return GitRepo.create(path, files)


def editable_project(path, virtualenv_path=None):
    """`python_project` and a virtualenv (by default its .venv) in which it is installed editable."""
    repo = python_project(path)
    virtualenv = Virtualenv.create(virtualenv_path or path / ".venv")
    virtualenv.install("calc", {"__editable__.calc-1.0.pth": f"{path / 'src'}\n"}, source=path, editable=True)
    virtualenv.add_script("calc", "calc")
    return repo, virtualenv


def node_workspace(path):
    """An npm workspace whose `app` tests `add` from packages/calc/index.js, through node_modules."""
    root = {"name": "shop", "workspaces": ["packages/*"]}
    calc = {"name": "calc", "version": "1.0.0"}
    app = {"name": "app", "version": "1.0.0", "dependencies": {"calc": "1.0.0"}}
    packages = {"": root, "packages/app": app, "packages/calc": calc}
    packages |= {f"node_modules/{n}": {"resolved": f"packages/{n}", "link": True} for n in ("app", "calc")}
    files = {
        ".gitignore": "node_modules/\n",
        ".npmrc": "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
        "package.json": json.dumps(root),
        "package-lock.json": json.dumps({"name": "shop", "lockfileVersion": 3, "packages": packages}),
        "packages/calc/package.json": json.dumps(calc),
        "packages/calc/index.js": "exports.add = (a, b) => a + b;\n",
        "packages/app/package.json": json.dumps(app | {"scripts": {"test": "node test.js"}}),
        "packages/app/test.js": 'require("assert").equal(require("calc").add(2, 3), 5);\n',
    }
    return GitRepo.create(path, files)
