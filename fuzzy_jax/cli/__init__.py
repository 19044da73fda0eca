"""The command `fuzzy-jax`. JAX and pandas are imported only after the arguments have been parsed."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from fuzzy_jax.cli.arguments import create_parser
from fuzzy_jax.core.formatting import escape_control_characters

_EXIT_FAILURE = 1
_EXIT_INTERRUPTED = 130  # 128 + SIGINT
_EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE
_GC_ALLOCATION_THRESHOLD = 200_000


def _print_diagnostic(severity: str, message: str) -> None:
    """Print `message` to standard error as a single line."""
    line = escape_control_characters(message.replace("\n", " ").strip())
    print(f"fuzzy-jax: {severity}: {line}", file=sys.stderr)


def _print_warning(message: Warning | str, *_: object) -> None:
    _print_diagnostic("note", str(message))


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def _reduce_garbage_collection() -> None:
    """The process is short and mostly imports modules. Cycle detection would take a tenth of its time."""
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command.

    Args:
        argv: the arguments after the program's name. The default is those of the process.

    Returns:
        The exit status.

    Raises:
        SystemExit: `argv` is invalid, or asks for the help or the version.
    """
    arguments = create_parser().parse_args(argv)
    if argv is None:
        _reduce_garbage_collection()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _print_warning
            from fuzzy_jax.cli.commands import run_command

            run_command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has exited. Without this, flushing at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except (OSError, ValueError, LookupError, ImportError, MemoryError) as error:
        _print_diagnostic("error", _format_error(error))
        return _EXIT_FAILURE
    return 0
