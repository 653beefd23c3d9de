"""`facesig train`: each module here adds sub-commands for what it can train."""

import importlib
import pkgutil

from facesig.cli.commands.train._shared import command

PANEL = "Research"

__all__ = ["PANEL", "command"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
