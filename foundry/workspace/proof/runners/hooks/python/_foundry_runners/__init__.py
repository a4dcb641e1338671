"""Hooks pytest and unittest as they are imported, so that other programs pay nothing.

This package runs in the project's Python, which may be 3.8 and does not have Foundry.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ADAPTERS = {"_pytest.config": "for_pytest", "unittest": "for_unittest"}


def adapt(module: Any) -> None:
    if module.__name__ in ADAPTERS:
        __import__(f"{__name__}.{ADAPTERS[module.__name__]}", fromlist=["hook"]).hook(module)


class Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ADAPTERS:
            return None
        later = [
            each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")
        ]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                adapt(module)

            spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, Finder())
for loaded in ADAPTERS.keys() & sys.modules.keys():
    adapt(sys.modules[loaded])
