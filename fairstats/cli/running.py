"""Running a command: its messages and its exit status."""

import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from fairstats.cli.arguments import flag_for
from fairstats.cli.destinations import check_destinations
from fairstats.cli.output import Output
from fairstats.cli.parser import COMMANDS, parse, settle_formula
from fairstats.cli.shared_flags import STANDARD_OUTPUT
from fairstats.errors import (
    Argument,
    FairstatsError,
    FairstatsWarning,
    InputError,
    Message,
    NumbersAsTextError,
    UnknownColumnError,
    listing,
)
from fairstats.files import reason_for, write_whole
from fairstats.render.text import printable

# Exit statuses. The parser exits with 2 for a wrong flag.
SUCCESS = 0
ERROR = 1
FLAGGED = 3
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    flags = parse(arguments)
    try:
        output, warned = _run(flags)
        _deliver(output, warned, flags)
        if getattr(flags, "fail_on_flag", False) and output.flagged:
            _say("flagged", f"{listing(output.flagged, 12)}.", flags)
            return FLAGGED
    except FairstatsError as error:
        _say("error", error, flags)
        return ERROR
    except UnicodeEncodeError:
        _say("error", "This terminal cannot show the data's labels. Set PYTHONUTF8=1.", flags)
        return ERROR
    except BrokenPipeError:
        _discard_output()
    except KeyboardInterrupt:
        return INTERRUPTED
    return SUCCESS


def _run(flags: Namespace) -> tuple[Output, list[Warning | str]]:
    """The command's output, and its warnings, each once."""
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", UserWarning)
        settle_formula(flags)  # until then it is not known which argument is the input file
        check_destinations(flags)
        output = COMMANDS[flags.command].run(flags)
    distinct = {str(record.message): record.message for record in records}
    return output, list(distinct.values())


def _deliver(output: Output, warned: Sequence[Warning | str], flags: Namespace) -> None:
    """Write any JSON, then print the warnings and the results."""
    text = output.text
    if destination := getattr(flags, "json", None):
        document = output.as_json(flags.command, [str(warning) for warning in warned])
        if destination == STANDARD_OUTPUT:
            text = document
        else:
            write_whole(destination, document.encode())

    for warning in warned:
        _say("warning", warning if isinstance(warning, FairstatsWarning) else str(warning), flags)
    if flags.command == "predict" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")  # CSV is a file, whatever the locale
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        _discard_output()
        raise InputError(f"Cannot write the output: {reason_for(error)}.") from error


def _discard_output() -> None:
    """Drop what standard output has not taken, or Python complains of it again on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _say(kind: str, problem: Exception | str, flags: Namespace) -> None:
    """One line on standard error, with the library's advice put in terms of flags."""
    parts = Message(problem if isinstance(problem, str) else problem.args[0]).parts
    if isinstance(problem, NumbersAsTextError):
        parts[-1] = (
            "Mend it in the file, or wrap it in C() if the values are labels. For decimal commas pass --decimal , and "
            "for thousands --thousands; for a sign such as $, --currency; for words that mean missing, --na."
        )
    if isinstance(problem, UnknownColumnError):
        parts.append(" If those are not its column names, see --skip-rows, --sheet and --sep.")
    line = "".join(_as_flag(part, flags) for part in parts)
    print(f"fairstats: {kind}: {printable(line)}", file=sys.stderr)


def _as_flag(part: str | Argument, flags: Namespace) -> str:
    """An argument that this command has a flag for is shown as that flag. Any other part stays as it is."""
    if isinstance(part, str) or part.name not in flags:
        return str(part)
    if part.value is False:
        return flag_for(f"no_{part.name}")
    if part.value is True or part.value == "":
        return flag_for(part.name)
    return f"{flag_for(part.name)} {part.value}"
