"""Keeping a tree's dependencies and builds to itself, whatever the user has set.

An edit to a file that is linked to a cache would reach every other tree, and the user's projects.
"""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from foundry.config.project_files import read_text, read_toml, table

# Not `clone` or `clone-or-copy`, which may fall back to hard links.
_COPYING = {
    "UV_LINK_MODE": "copy",
    "YARN_NM_MODE": "classic",
    "BUN_INSTALL_GLOBAL_STORE": "0",
    "pnpm_config_package_import_method": "copy",
    "pnpm_config_enable_global_virtual_store": "false",
}


def unshared(env: Mapping[str, str], tree: Path, private: Path) -> dict[str, str]:
    """`env`, with installers copying from their caches and Cargo building inside `tree`."""
    forced = _COPYING | _private_caches(env, tree, private) | _cargo_folders(env, tree)
    # Only where it is needed, since programs that were compiled with bun read this too.
    if shutil.which("bun", path=env["PATH"]):
        forced["BUN_OPTIONS"] = f"{env.get('BUN_OPTIONS', '')} --backend=copyfile".lstrip()
    # pnpm read npm's prefix before version 11. npm itself warns of a key that it does not know.
    if any(tree.glob("pnpm-*.yaml")) or shutil.which("pnpm", path=env["PATH"]):
        forced["npm_config_package_import_method"] = "copy"
    # npm and pnpm read their variables in either case.
    taken = {name.lower() for name in forced}
    return {name: value for name, value in env.items() if name.lower() not in taken} | forced


def _private_caches(env: Mapping[str, str], tree: Path, private: Path) -> dict[str, str]:
    """For the settings that no variable can overrule. A link to the tree's own cache is harmless."""
    caches = {}
    pdm = (
        tree / "pdm.toml",
        Path(env.get("PDM_CONFIG_FILE") or platformdirs.user_config_path("pdm") / "config.toml"),
        platformdirs.site_config_path("pdm") / "config.toml",
    )
    if any(table(read_toml(file), "install").get("cache") for file in pdm):
        caches["PDM_CACHE_DIR"] = str(private / "pdm")
    if re.search(
        r"^packageImportMethod: *\W?(hardlink|auto)", read_text(tree / "pnpm-workspace.yaml"), re.MULTILINE
    ):
        caches["npm_config_store_dir"] = str(private / "pnpm")
    return caches


def _cargo_folders(env: Mapping[str, str], tree: Path) -> dict[str, str]:
    """Nothing unless a setting leads out of the tree, since no variable can say "the default"."""
    home = Path(env.get("CARGO_HOME") or Path(env.get("HOME") or Path.home(), ".cargo"))
    places = (*(folder / ".cargo" for folder in (tree, *tree.parents)), home)
    settings = [
        (place.parent, table(read_toml(place / name), "build"))
        for place in places
        for name in ("config", "config.toml")
    ]
    own = {
        # A relative path starts where Cargo is run, which suits crates in folders of their own.
        "target-dir": (
            "CARGO_TARGET_DIR",
            str(tree / "target") if (tree / "Cargo.toml").exists() else "target",
        ),
        "build-dir": ("CARGO_BUILD_BUILD_DIR", "{workspace-root}/target"),
    }
    folders = {}
    for key, (variable, value) in own.items():
        nearest = next((start / str(build[key]) for start, build in settings if key in build), tree)
        # A template such as {cargo-cache-home} may lead anywhere.
        if "{" in str(nearest) or not nearest.resolve().is_relative_to(tree):
            folders[variable] = value
    return folders
