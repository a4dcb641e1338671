"""`rates`, a dependency for npm and for pip that installs offline. Version 2 raises `off` from 5 to 10."""

import io
import json
import tarfile
import zipfile


def publish(folder):
    for version, off in (("1.0.0", 5), ("2.0.0", 10)):
        _tarball(folder, version, off)
        _wheel(folder, version, off)
    return folder


def _tarball(folder, version, off):
    manifest = json.dumps({"name": "rates", "version": version})
    with tarfile.open(folder / f"rates-{version}.tgz", "w:gz") as archive:
        for name, text in {"package.json": manifest, "index.js": f"exports.off = {off};\n"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))


def _wheel(folder, version, off):
    info = f"rates-{version}.dist-info"
    with zipfile.ZipFile(folder / f"rates-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr("rates.py", f"off = {off}\n")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: rates\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
