"""Rewriting the library's messages for the command, where options are flags."""

import re
from functools import cache

from mien.core.errors import MienError
from mien.tasks import TASKS

# In these errors, the same names are a manifest's columns.
_MANIFEST_ERROR_CODES = ("invalid_manifest", "no_manifest")


def format_error(error: MienError) -> str:
    """Return the message of `error`, with flags in place of option names."""
    if error.code in _MANIFEST_ERROR_CODES:
        return error.message
    return replace_option_names(error.message)


def format_recording_error(message: str) -> str:
    """Return a recording's error with flags, unless it is about a manifest line's columns."""
    return message if re.match(r"Line \d+: ", message) else replace_option_names(message)


def replace_option_names(message: str) -> str:
    """Write `thermal_fps` as `--thermal-fps`, and `fps=30` as `--fps 30`.

    A name that is also an ordinary word is replaced only in backticks, before `=`, or as the
    subject of a validation failure. Quoted text is the user's and stays unchanged.
    """

    def format_flag(match: re.Match[str]) -> str:
        name = next(filter(None, match.groups()), None)
        if name is None:
            return match[0]
        return f"--{name.replace('_', '-')}{' ' if match[0].endswith('=') else ''}"

    return _compile_pattern().sub(format_flag, message)


@cache
def _compile_pattern() -> re.Pattern[str]:
    names = {name for task in TASKS.values() for name in task.options_type.model_fields}
    any_name = "|".join(sorted(names))
    compound_name = "|".join(sorted(name for name in names if "_" in name))
    return re.compile(
        r"(?<!\w)'[^']*'|\"[^\"]*\""
        rf"|`({any_name})`"
        rf"|(?<![\w/.-])({any_name})="
        rf"|(?<![\w/.-])({compound_name})(?![\w/-]|\.\w)"
        rf"|(?:^|(?<=; ))({any_name})(?=: )"
    )
