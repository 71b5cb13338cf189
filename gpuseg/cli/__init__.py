"""The `gpuseg` command."""

import io
import sys
import warnings

import typer

from gpuseg.cli import benchmark, cut, draw, evaluate, fit, info, segment, view
from gpuseg.cli.common import complain

app = typer.Typer(
    help="Hierarchical image segmentation with no training, on NVIDIA GPUs and CPUs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (
    segment.segment,
    cut.cut,
    fit.fit,
    view.view,
    draw.draw,
    evaluate.evaluate,
    benchmark.benchmark,
    info.info,
):
    app.command()(command)


def main() -> None:
    """Run the command. What the user can put right ends in one line, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has a code page that lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            app(prog_name="gpuseg")
    except (ValueError, TypeError, OSError, MemoryError, RuntimeError, ImportError) as error:
        complain(str(error) or type(error).__name__)
        sys.exit(1)
