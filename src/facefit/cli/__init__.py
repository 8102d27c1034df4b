"""The `facefit` command. Each command is the function of the same name in the module of the same name."""

import sys
from importlib import import_module

import typer

from facefit.errors import FacefitError

_COMMANDS = ("detect", "track", "live", "crop", "train", "evaluate", "convert", "info")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Find facial landmarks in photos, videos and camera streams.")(lambda: None)
    # Importing only the command that was asked for keeps the start quick.
    for name in [name for name in _COMMANDS if [name] == arguments[:1]] or _COMMANDS:
        app.command()(getattr(import_module(f"facefit.cli.{name}"), name))
    try:
        app(arguments, prog_name="facefit")
    except FacefitError as error:
        print(f"facefit: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(1)
