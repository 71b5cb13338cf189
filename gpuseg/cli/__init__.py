"""The `gpuseg` command."""

import sys

import typer

from gpuseg.cli.common import complain

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def gpuseg() -> None:
    """Hierarchical image segmentation with no training, on NVIDIA GPUs and CPUs."""


def main() -> None:
    """Run the command. What the user can put right ends in one line, not a traceback."""
    try:
        app(prog_name="gpuseg")
    except (ValueError, OSError, MemoryError, RuntimeError, ImportError) as error:
        complain(str(error) or type(error).__name__)
        sys.exit(1)
