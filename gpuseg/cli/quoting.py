"""Quoting a word so that a shell passes it on as it is."""

import re
import shlex
from collections.abc import Callable

_PLAIN = re.compile(r"[\w/\\][\w./\\:=-]*|--[\w-]+(=\w+)?", re.ASCII)


def for_cmd(word: str) -> str:
    """cmd expands %NAME% even between quotes.

    So the quotes are closed round each percent sign. They then become part of the name, and no variable has it.
    """
    if _PLAIN.fullmatch(word):
        return word
    # A program reads a backslash before a quote as an escape, unless it is doubled.
    return "%".join('"' + re.sub(r'(\\*)("|$)', r"\1\1\2\2", part) + '"' for part in word.split("%"))


def for_powershell(word: str) -> str:
    """It takes curly quotes for straight ones."""
    return word if _PLAIN.fullmatch(word) else "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"


#: By `os.name`, the usual shells.
SHELLS: dict[str, dict[str, Callable[[str], str]]] = {
    "posix": {"Shell": shlex.quote},
    "nt": {"cmd": for_cmd, "PowerShell": for_powershell},
}
