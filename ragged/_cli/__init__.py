"""The `ragged` command."""

import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from ragged._checks.checking import check
from ragged._checks.description import describe
from ragged._checks.inputs import opened
from ragged._cli import reports
from ragged._cli.arguments import parse
from ragged._cli.terminal import Progress, replace_closed_streams, show, show_error_as_json, warn
from ragged._errors import RaggedError
from ragged._io.formats import as_reading

_CLEAN, _FAULTY, _CANNOT_RUN, _INTERRUPTED = 0, 1, 2, 130
_OPTION = re.compile(r"\b(fill|nulls|raw|field|format)=")


def main(argv: Sequence[str] | None = None) -> int:
    replace_closed_streams()
    options = parse(sys.argv[1:] if argv is None else argv)
    command, files, as_json = options.pop("command"), options.pop("files"), options.pop("json")
    try:
        with Progress() as progress:
            if command == "check":
                with redirect_stdout(sys.stderr):  # what a rule prints is no part of the report
                    report = check(files, **options, progress=progress.update)
                output = reports.of_check(report)
            else:
                reading = as_reading(*map(options.pop, ("raw", "field", "format")))
                with opened(files, reading) as source:
                    found = describe(source, **options, progress=progress.update)
                output = reports.of_description(found, len(source.files) > 1)
        show(output, as_json)
    except (RaggedError, TypeError, OSError, MemoryError) as error:
        message = str(error) or "out of memory"
        if isinstance(error, OSError) and error.strerror:
            message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        if _OPTION.search(message):
            message += " (in the command, an option such as fill= is the flag --fill)"
        warn(message)
        if as_json:
            show_error_as_json(message)
        return _CANNOT_RUN
    except KeyboardInterrupt:
        return _INTERRUPTED
    return _CLEAN if output.is_clean else _FAULTY
