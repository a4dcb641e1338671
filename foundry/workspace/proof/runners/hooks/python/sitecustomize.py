"""Loads the hooks, then makes way for the sitecustomize that this one hides. Any Python may run this."""

import os
import sys

if sys.version_info >= (3, 8):
    __import__("_foundry_runners")

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if "sitecustomize" not in str(error):
        raise
finally:
    sys.modules.setdefault("sitecustomize", this)
