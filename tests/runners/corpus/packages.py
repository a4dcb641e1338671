"""`rates`, a dependency that installs offline. Version 2 raises `off` from 5 to 10.

The folder has files for npm and pip, a Go proxy in `go` and a local Cargo registry in `cargo`.
"""

import hashlib
import io
import json
import tarfile
import zipfile


def publish(folder):
    for version, off in (("1.0.0", 5), ("2.0.0", 10)):
        _tarball(folder, version, off)
        _wheel(folder, version, off)
    _module(folder / "go/example.invalid/rates/@v")
    _crate(folder / "cargo")
    return folder


def _tarball(folder, version, off):
    manifest = json.dumps({"name": "rates", "version": version})
    files = {"package.json": manifest, "index.js": f"exports.off = {off};\n"}
    _pack(folder / f"rates-{version}.tgz", "package", files)


def _wheel(folder, version, off):
    info = f"rates-{version}.dist-info"
    with zipfile.ZipFile(folder / f"rates-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr("rates.py", f"off = {off}\n")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: rates\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")


def _module(folder):
    folder.mkdir(parents=True)
    manifest = "module example.invalid/rates\n"
    for name, text in {
        "list": "v1.0.0\n",
        "v1.0.0.info": '{"Version": "v1.0.0"}',
        "v1.0.0.mod": manifest,
    }.items():
        (folder / name).write_text(text)
    with zipfile.ZipFile(folder / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.invalid/rates@v1.0.0/go.mod", manifest)
        archive.writestr("example.invalid/rates@v1.0.0/rates.go", "package rates\n\nconst Off = 5\n")


def _crate(folder):
    (index := folder / "index/ra/te").mkdir(parents=True)
    manifest = '[package]\nname = "rates"\nversion = "1.0.0"\n'
    crate = folder / "rates-1.0.0.crate"
    _pack(crate, "rates-1.0.0", {"Cargo.toml": manifest, "src/lib.rs": "pub const OFF: i32 = 5;\n"})
    checksum = hashlib.sha256(crate.read_bytes()).hexdigest()
    entry = {"name": "rates", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum}
    (index / "rates").write_text(json.dumps(entry))


def _pack(file, top, files):
    with tarfile.open(file, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
