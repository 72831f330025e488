"""What it gains to compute a shared prompt once."""

import transformers

from benchmarks.prefixes import costs, programs, scoring


def report(only: str, check_only: bool, path: str | None) -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    scoring.report(only, check_only)
    if not check_only:
        programs.report(only, path)
        costs.report(only)
