"""The `chromist` command. A subcommand's module is imported only when that subcommand runs."""

import gc
import os
import signal
import sys
from importlib import import_module

import click

from chromist import __version__
from chromist.cli.console import print_message
from chromist.errors import ChromistError

# Subcommand name -> module in chromist.cli, in the order that --help lists them.
_COMMAND_MODULES = {
    "edit": "edit",
    "colorize": "colorize",
    "video": "video",
    "shots": "video",
    "swatches": "swatches",
    "pseudocolor": "pseudocolor",
    "models": "models",
    "label": "train",
    "train": "train",
    "evaluate": "evaluate",
    "attention": "attention",
}
_GC_ALLOCATION_THRESHOLD = 50_000


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_MODULES:
            return None
        module = import_module(f"chromist.cli.{_COMMAND_MODULES[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit with 1, which here means a failed image
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=_LazyGroup, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(__version__, message="chromist %(version)s")
def run_chromist() -> None:
    """Colour black-and-white photographs the way you direct."""


def main() -> None:
    # Raised as an exception, SIGTERM still removes temporary files and writes the report.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
    # By default, collections during the imports and at exit take about 7 % of a 1 MP job.
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    # OpenBLAS's threads busy-wait after the import and after each call, on cores that jobs need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        run_chromist(prog_name="chromist")
    except ChromistError as error:
        print_message(str(error))
        sys.exit(1)
    except OSError as error:  # such as ENAMETOOLONG from a stat call
        message = f"{error.filename!s:.200}: {error.strerror}" if error.filename else str(error)
        print_message(message)
        sys.exit(1)
    finally:
        gc.freeze()
