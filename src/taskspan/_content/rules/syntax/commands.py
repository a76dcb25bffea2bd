"""Passwords that are given to a command as an option, in a command line or in a list of arguments."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from taskspan._content.rules.key_names import KeyNames
from taskspan._content.rules.text import Hit
from taskspan._content.rules.values import QUOTE, bare_span, is_no_word, quoted_span

# The value of these is a user's name, then a colon or a percent sign, and then the password.
_USER_OPTIONS = ("-u", "-U", "-su", "-sSu", "-ku", "--user", "--proxy-user")
# By program, the options that take a password although their names do not say so.
_OPTIONS = {
    r"mysql\w*|mariadb[\w-]*|7za?": ("-p",),
    r"sshpass|mongo\w*|login": ("-p",),
    r"redis-cli|valkey-cli": ("-a",),
    r"curl": _USER_OPTIONS,
    r"smbclient|rpcclient": ("-U", "--user"),
    r"ldap\w+": ("-w",),
    r"sqlcmd|bcp|mosquitto_\w+|zip|unzip": ("-P",),
    r"keytool|jarsigner": ("-storepass", "-keypass"),
    r"openssl": ("-k", "-passin", "-passout"),
}
# In these an option means something else, as in `sshpass -p x ssh -p 22`.
_OTHER_PROGRAMS = "ssh|scp|sftp|rsync|mkdir"
_PROGRAMS = [(re.compile(names), options) for names, options in _OPTIONS.items()]
_PROGRAM = re.compile(rf"(?<![\w.=-])({'|'.join(_OPTIONS)}|{_OTHER_PROGRAMS})(?:\.exe)?(?=[\s\"'\\]|\Z)")
# These ask for the password if it does not touch the option, and the next word is then something else.
_ONLY_ATTACHED = ("mysql", "mariadb", "7z")
_USER = re.compile(r"[^\s:%]*[:%]")
_KNOWN_OPTIONS = frozenset(option for options in _OPTIONS.values() for option in options)

_OPTION = re.compile(r"-(?<![^\s\"']-)-?[A-Za-z][\w-]{0,40}")
# What parts an option from its value: an equals sign, spaces, or the comma between two strings of a list.
_GAP = re.compile(r"=|\\*[\"'],\s*(?=\\*[\"'])|[ \t]+(?:\\+[\r\n]+\s*)?")
_PROGRAM_OR_END = re.compile(
    rf"""
    {_PROGRAM.pattern}
    | [|;]\s (?![^\"'\r\n]{{0,200}} [\"'][ ]+-)     # not inside a quoted argument that an option follows
    | && | (?<![\\,\[\r\n]) [\r\n]                  # a backslash or a comma carries a command on to the next line
    """,
    re.VERBOSE,
)
_LONGEST_COMMAND = 400
_SWITCHES = ("--no-", "--ask-", "--skip-", "--use-", "--with-", "--without-", "--show-")


class _Commands:
    """The known programs in a text. It is searched for them once, and only if an option needs it."""

    def __init__(self, view: str) -> None:
        self._view = view

    @cached_property
    def _marks(self) -> list[re.Match[str]]:
        return list(_PROGRAM_OR_END.finditer(self._view))

    def program_at(self, position: int) -> str:
        """Return the last known program that is named in the command that goes on at `position`."""
        index = bisect_right(self._marks, position, key=re.Match.start)
        if index == 0:
            return ""
        return self._marks[index - 1][1] or ""


def hits(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """Find the password in `mysql -phunter2`, `curl -u kim:hunter2` and `["tool", "--token", "k7Hq"]`."""
    commands = _Commands(view)
    done = 0
    for match in _OPTION.finditer(view):
        if match.start() < done:
            continue
        program_of = partial(commands.program_at, match.start())
        option = _password_option(match[0], names, program_of)
        if not option:
            continue
        span = _value_after(view, match.start(), option, program_of)
        if span is None:
            continue
        start, end = span
        if option in _USER_OPTIONS:
            user = _USER.match(view, start, end)
            start = user.end() if user else end
        # In "pass the --token option", the next word is prose.
        may_be_prose = option not in _KNOWN_OPTIONS and not names.is_certain(option) and view[start - 1] == " "
        if start < end and (not may_be_prose or is_no_word(view, start, end)):
            done = end
            yield Hit(start, end, "SECRET", text[start:end])


def in_arguments(arguments: Sequence[object], names: KeyNames, command: str) -> Iterator[tuple[int, int]]:
    """Yield the index of each argument that holds a password, and where in the argument the password starts."""
    program = _last_program(command[-_LONGEST_COMMAND:])
    for index, argument in enumerate(arguments):
        if type(argument) is not str:
            continue
        match = _OPTION.match(argument)
        if not match:
            program = _last_program(argument[-_LONGEST_COMMAND:]) or program
            continue
        option = _password_option(match[0], names, partial(str, program))
        if not option:
            continue
        value_index = index
        value = argument
        start = len(option)
        if argument == option:
            value_index = index + 1
            if value_index == len(arguments) or type(arguments[value_index]) not in (str, int):
                continue
            value = str(arguments[value_index])
            start = 0
            if value.startswith("--") or (option == "-p" and program.startswith(_ONLY_ATTACHED)):
                continue
        elif argument.startswith("=", start):
            start += 1
        if option in _USER_OPTIONS:
            user = _USER.match(value, start)
            start = user.end() if user else len(value)
        if start < len(value):
            yield value_index, start


def _password_option(word: str, names: KeyNames, program_of: Callable[[], str]) -> str:
    """Return the option that `word` is or starts with, if it takes a password. Few words need `program_of`."""
    for option in (word, word[:2]):
        if option in _KNOWN_OPTIONS:
            program = program_of()
            if any(option in options and pattern.fullmatch(program) for pattern, options in _PROGRAMS):
                return option
    if names.kind_of(word) == "SECRET" and not word.startswith(_SWITCHES):
        return word
    return ""


def _last_program(command: str) -> str:
    programs: list[str] = _PROGRAM.findall(command)
    return programs[-1] if programs else ""


def _value_after(view: str, position: int, option: str, program_of: Callable[[], str]) -> tuple[int, int] | None:
    """Return the span of the value of the option at `position`."""
    start = position + len(option)
    gap = _GAP.match(view, start)
    if gap:
        start = gap.end()
        if option == "-p" and program_of().startswith(_ONLY_ATTACHED):
            return None
    elif len(option) > 2:
        return None
    quote = QUOTE.match(view, start)
    span = quoted_span(view, quote) if quote else bare_span(view, start)
    if span is None or view.startswith("--", span[0]):
        return None
    return span
