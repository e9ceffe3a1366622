"""The `gsnr` command. Each subcommand is the function of its name in the file of its name."""

import atexit
import gc
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from gsnr import __version__
from gsnr.cli.console import complain, explain

_COMMANDS = {
    "demo": "Restore a sample picture, and save a before/after figure.",
    "restore": "Restore a picture, or a folder of them, from its measurements.",
    "simulate": "Turn true pictures into measurements.",
    "train": "Train a predictor or a denoiser on your own pictures.",
    "evaluate": "Score restorations of true pictures, beside other methods.",
    "analyze": "Report what an instrument cannot see, and how well that is predicted.",
    "experiments": "Run the papers' experiments.",
}
_INTERRUPTED = 130  # what shells report for Ctrl-C

app = App(
    name="gsnr",
    help="Restore pictures from incomplete measurements.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_int_as_exit_code_else_zero",
)
for _position, (_name, _summary) in enumerate(_COMMANDS.items()):
    # Named, not imported, so that a run loads only its own command.
    app.command(f"gsnr.cli.{_name}:{_name}", name=_name, help=_summary, sort_key=_position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A user's mistake is one line on stderr."""
    if arguments is None:
        # The process is ours. Full collections over torch's objects, as it loads and at exit, free nothing.
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
        atexit.register(gc.freeze)
    try:
        return app(arguments)
    except CycloptsError as error:
        complain(f"{' '.join(str(error).split())} See --help.")
        return 2
    except KeyboardInterrupt:
        complain("interrupted; finished results are kept")
        return _INTERRUPTED
    except Exception as error:
        if (line := explain(error)) is None:
            raise
        complain(line)
        return 1
