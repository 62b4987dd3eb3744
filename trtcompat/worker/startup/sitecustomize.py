"""Python imports this as it starts. It has every engine that the process builds recorded.

It takes the place of the interpreter's own `sitecustomize`, so it runs that one first.
"""

import importlib.machinery
import importlib.util
import os
import sys

from trtcompat.worker.capturing import install

_elsewhere = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
try:
    if (_hidden := importlib.machinery.PathFinder.find_spec("sitecustomize", _elsewhere)) and _hidden.loader:
        _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
finally:
    install()
