"""Builds the program from its command modules, and turns failures into messages and exit codes."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import facesig
from facesig._text import printable
from facesig.cli import commands, output
from facesig.errors import FacesigError, needs_extra

_PANELS = ("Recognise", "Gallery", "Research", "Set-up")
_EXTRAS = {  # by the package that was missed; any other is `vision`'s
    "scipy": "evaluation",
    "matplotlib": "evaluation",
    "sklearn": "boosting",
    "xgboost": "boosting",
    "lightgbm": "boosting",
    "ray": "ray",
}


class _Program(TyperGroup):
    """Usage errors quote what was typed, and Typer would print its terminal controls raw."""

    def parse_args(self, *arguments: Any) -> list[str]:
        with _spelling_out():
            return super().parse_args(*arguments)

    def invoke(self, *arguments: Any) -> Any:
        with _spelling_out():
            return super().invoke(*arguments)


@contextmanager
def _spelling_out() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # By its method, since the class is Click's or Typer's own, depending on the version.
        if hasattr(error, "format_message"):
            text = "\n".join(map(printable, error.format_message().split("\n")))
            error.format_message = lambda: text
        raise


def run(words: Sequence[str]) -> int:
    """Run a command line, and give its exit code."""
    modules = _load(words[0] if words else None)
    failure: int = getattr(modules.get(words[0]), "FAILURE", 1) if words else 1
    try:
        with output.messages():
            code = _invoke(modules, words)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more at exit, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return failure
    except Exception as error:
        if os.environ.get("FACESIG_DEBUG"):
            raise
        output.error(_describe(error))
        return failure
    return code


def _invoke(modules: dict[str, ModuleType], words: Sequence[str]) -> int:
    app = typer.Typer(
        cls=_Program, add_completion=False, no_args_is_help=True, rich_markup_mode="markdown"
    )
    app.callback()(_program)
    for name, module in modules.items():
        if isinstance(module.command, typer.Typer):
            app.add_typer(module.command, name=name, rich_help_panel=module.PANEL)
        else:
            app.command(name, rich_help_panel=module.PANEL)(module.command)
    try:
        typer.main.get_command(app).main(
            list(words), prog_name="facesig", help_option_names=["-h", "--help"]
        )
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        return int(stop.code or 0)
    except ModuleNotFoundError as error:
        with needs_extra(_EXTRAS.get(str(error.name), "vision")):
            raise
    return 0


def _load(first_word: str | None) -> dict[str, ModuleType]:
    """Import the command that was asked for, or all of them for the help."""
    files = {
        module.name.rstrip("_"): module.name
        for module in pkgutil.iter_modules(commands.__path__)
        if not module.name.startswith("_")
    }
    wanted = [first_word] if first_word in files else files
    found = {name: importlib.import_module(f"{commands.__name__}.{files[name]}") for name in wanted}
    return dict(sorted(found.items(), key=lambda item: _PANELS.index(item[1].PANEL)))


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, FacesigError | OSError | ValueError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    return f"unexpected {type(error).__name__}: {error}\nSet FACESIG_DEBUG=1 to see where."


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"facesig {facesig.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Name the people in photos, even when part of a face is hidden. Start with `facesig demo`."""
