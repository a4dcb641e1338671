"""Layered config.toml files. Each is checked alone, so a mistake names the right file."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import asdict, replace

from foundry.config.branches import check_branch
from foundry.config.harnesses import BUILTIN_HARNESSES, define_harness, in_worktree
from foundry.config.installed import default_harness
from foundry.config.packages import path_in, patterns_in, run_in
from foundry.config.schema import (
    ConfigFile,
    FleetTable,
    ForgeSettings,
    ForgeTable,
    HarnessTable,
    NotifyTable,
    PriceTable,
    ProofTable,
)
from foundry.config.validation import (
    Where,
    check_command,
    check_patterns,
    is_blank,
    parse_duration,
    parse_timeout,
    quoted,
    read_file,
    read_table,
    read_value,
)
from foundry.events.spec import (
    Budget,
    Detectable,
    Harness,
    Notify,
    Occasion,
    Price,
    ProofSettings,
    Sandbox,
    Settings,
)
from foundry.events.values import Command

_PLAIN_SETTINGS = ("merge", "autonomy", "allow", "protected", "copy", "beside", "envelope_retries")
# These reach outside the sandbox, so on a worker only its owner may set them.
_OWNERS_KEYS = ("sandbox", "writable", "pass_env", "worktrees", "beside")
_DURATIONS = {
    "idle_timeout": parse_timeout,
    "answer_timeout": parse_timeout,
    "provider_wait": parse_duration,
    "retention": parse_duration,
}


@dataclass
class Layers:
    """`values` holds the top-level keys that some file set, durations in seconds; `origins` says where.

    `files` has the file that last set an entry of `harnesses`, `prices` or `models`, by table and name.
    `of_package` has the setup and test of a package's file, which stand beside the root's.
    """

    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, Where] = field(default_factory=dict)
    commands: dict[str, Command] = field(default_factory=dict)
    harnesses: dict[str, Harness] = field(default_factory=BUILTIN_HARNESSES.copy)
    prices: dict[str, Price] = field(default_factory=dict)
    notify: dict[str, Any] = field(default_factory=dict)
    proof: dict[str, Any] = field(default_factory=dict)
    fleet: dict[str, Any] = field(default_factory=dict)
    writable: list[str] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)
    files: dict[tuple[str, str], Path] = field(default_factory=dict)
    forge: ForgeSettings = field(default_factory=ForgeSettings)
    of_package: dict[Detectable, Command] = field(default_factory=dict)

    def add(self, path: Path, package: str = "", *, is_users: bool = False, trusted: bool = True) -> None:
        """The commands, paths and patterns of a `package`'s file start from its folder."""
        file, where = read_file(path, ConfigFile), Where(str(path))
        if not trusted:
            file = replace(file, notify={}, **dict.fromkeys(_OWNERS_KEYS))
        _check_values(file, where)
        if file.pass_env is not None and not is_users:
            raise (where / "pass_env").mistake(
                "would hand your tokens to this repository's commands, so only your own config.toml may "
                "set it. Move it there."
            )
        self.forge = _with_forge(self.forge, file.forge, where / "forge", is_users)
        if package:
            file = self._from_root(file, where, package)
        for key, value in asdict(file).items():
            if value is not None and not isinstance(value, dict):
                self.values[key] = _DURATIONS[key](value, where / key) if key in _DURATIONS else value
                self.origins[key] = where / key
        # The user's paths are of their machine, and a project's list must not hide them.
        self.writable += file.writable or ()
        self._add_tables(file, where, package)
        self.files |= {("harnesses", name): path for name in file.harnesses}
        self.files |= {("prices", name): path for name in file.prices}
        if file.model:
            # A model's name means something only to the harness that was in force where it was written.
            harness = self.values.get("harness") or default_harness(self.harnesses).name
            self.models[harness], self.files["models", harness] = file.model, path

    def _from_root(self, file: ConfigFile, where: Where, package: str) -> ConfigFile:
        """A package's patterns cover only its own files, so the root's stay."""
        if file.setup is not None:
            self.of_package["setup"] = _optional_command(file.setup, where / "setup") or ""
        return replace(
            file,
            setup=None,
            protected=(*self.values.get("protected", ()), *patterns_in(package, file.protected or ())),
            copy=(*self.values.get("copy", ()), *patterns_in(package, file.copy or ())),
            writable=tuple(path_in(package, path) for path in file.writable or ()),
            worktrees=file.worktrees and path_in(package, file.worktrees),
        )

    def _add_tables(self, file: ConfigFile, where: Where, package: str) -> None:
        for name, raw in file.commands.items():
            at = where / "commands" / name
            command = check_command(read_value(raw, Command, at), at)
            if package and name == "test":
                self.of_package["test"] = command
            else:
                self.commands[name] = run_in(package, command)
        for name, raw in file.harnesses.items():
            at = where / "harnesses" / name
            table = read_table(raw, HarnessTable, at)
            harness = define_harness(name, table, self.harnesses.get(name), at)
            if table.command and in_worktree(harness):
                program, *arguments = harness.command
                harness = replace(harness, command=(path_in(package, program), *arguments))
            self.harnesses[name] = harness
        for name, raw in file.prices.items():
            self.prices[name] = Price(**asdict(read_table(raw, PriceTable, where / "prices" / f'"{name}"')))
        notify = read_table(file.notify, NotifyTable, where / "notify")
        self.notify |= {key: getattr(notify, key) for key in file.notify}
        if notify.command is not None:
            notifier = _optional_command(notify.command, where / "notify" / "command")
            self.notify["command"] = notifier and run_in(package, notifier)
        read_table(file.fleet, FleetTable, where / "fleet")
        self.fleet |= file.fleet
        proof = read_table(file.proof, ProofTable, where / "proof")
        self.proof |= {key: getattr(proof, key) for key in file.proof}
        if proof.junit and (proof.junit.startswith("/") or ".." in proof.junit.split("/")):
            raise (where / "proof" / "junit").mistake(
                f'{quoted(proof.junit)} must be a glob inside the repository, such as "reports/*.xml".'
            )
        if proof.junit:
            self.proof["junit"] = path_in(package, proof.junit)

    def harness(self) -> Harness:
        name = self.values.get("harness")
        if name is None:
            return default_harness(self.harnesses)
        if name not in self.harnesses:
            raise self.origins["harness"].unknown("harness", name, self.harnesses)
        return self.harnesses[name]

    def settings(self, *, setup: Command | None, test: Command | None) -> Settings:
        """`setup` and `test` are used where no file gives one."""
        commands, found = ({"test": test} if test else {}) | self.commands, setup
        if "setup" in self.values:
            setup = _optional_command(self.values["setup"], self.origins["setup"])
        # `foundry init` writes down what it detects, which makes it no less the detected command.
        detected: dict[Detectable, bool] = {
            "setup": setup == found and (setup is not None or "setup" not in self.values),
            "test": commands.get("test") == test,
        }
        notify, defaults = NotifyTable(**self.notify), Settings()
        occasions = tuple(occasion for occasion in get_args(Occasion) if getattr(notify, occasion))
        return Settings(
            **{key: self.values[key] for key in _PLAIN_SETTINGS if key in self.values},
            setup=setup,
            commands=commands,
            idle_timeout_s=self.values.get("idle_timeout", defaults.idle_timeout_s),
            answer_timeout_s=self.values.get("answer_timeout", defaults.answer_timeout_s),
            budget=Budget(self.values.get("budget_tokens"), self.values.get("budget_usd")),
            prices=self.prices,
            notify=Notify(occasions, notify.desktop, notify.command),
            proof=ProofSettings(
                **self.proof, detected=tuple(name for name, is_so in detected.items() if is_so)
            ),
            commit_plan=self.values.get("commit_plan", False),
            sandbox=Sandbox(
                self.values.get("sandbox", "auto"),
                tuple(self.writable),
                pass_env=self.values.get("pass_env", ()),
            ),
        )


def _with_forge(below: ForgeSettings, raw: dict[str, Any], where: Where, is_users: bool) -> ForgeSettings:
    table = read_table(raw, ForgeTable, where)
    if table.url and not re.fullmatch(
        r"https?://([\w.-]+|\[[\da-fA-F:]+])(:\d{1,5})?(/[\w./~-]*)?", table.url
    ):
        raise (where / "url").mistake(
            'must be a web address such as "https://git.example.com", with no password.'
        )
    return ForgeSettings(
        kind="gitea" if table.kind == "forgejo" else table.kind or below.kind,
        url=table.url or below.url,
        is_users=is_users if table.url not in (None, below.url) else below.is_users,
        remote=table.remote or below.remote,
        poll_s=below.poll_s if table.poll is None else parse_timeout(table.poll, where / "poll"),
        repairs=below.repairs if table.repairs is None else table.repairs,
    )


def _optional_command(command: Command, where: Where) -> Command | None:
    return None if is_blank(command) else check_command(command, where)


def _check_values(file: ConfigFile, where: Where) -> None:
    if file.branch:
        check_branch(file.branch, where / "branch")
    if file.protected:
        check_patterns(file.protected, where / "protected")
    for prefix in file.allow or ():
        check_command(prefix, where / "allow")
    for path in file.copy or ():
        if ".." in path.split("/"):
            raise (where / "copy").mistake(f"{quoted(path)} must lie inside the repository, without '..'.")
    for name in file.beside or ():
        if "/" in name or name in (".", ".."):
            raise (where / "beside").mistake(f'{quoted(name)} must be a plain name, such as "shared".')
    for key in ("base", "worktrees", "model", "copy", "beside", "writable"):
        if "\0" in "".join(getattr(file, key) or ""):
            raise (where / key).mistake("cannot hold a NUL character.")
