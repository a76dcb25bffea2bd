"""E-mail addresses, passwords in URLs, and IP addresses."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterator

from taskspan._content.marks import EMAIL, IP
from taskspan._content.rules.text import UNSPACED, Hit, before

_MARKS = "\u0300-\u036f\u0900-\u0dff"
_DOMAIN = re.compile(
    rf"""
    @
    (?:
        (?<=[\w\".+{_MARKS}-]@)                                         # ana@example.com
        | (?P<spaced>[ ]) (?=[\w.-]{{1,63}}\.(?:com|org|net|edu|gov)\b)     # ana @ example.com
    )
    (?:[\w{_MARKS}-]{{1,63}}\.){{1,8}}
    (?P<top>                                                            # in Punycode, in ASCII or in any script
        [xX][nN]--[a-zA-Z0-9-]{{2,59}} | [a-zA-Z]{{2,24}} | (?:[^\W\d_]|[{_MARKS}]){{2,24}}
    )
    """,
    re.VERBOSE,
)
# An address in Latin letters ends where a script that is written without spaces begins.
_LOCAL_BACKWARDS = re.compile(rf"\"\w[^\"@\n]{{0,63}}\"|(?:(?![{UNSPACED}])[\w.%+'’{_MARKS}-])+|[\w.+-]+")
# Backwards too: an ellipsis, or the prefix of a repr such as b'...'.
_BEFORE_ADDRESS = re.compile(r"\.\.\..*|'[bfru]\Z")
# Text taken from a web page loses the space before a decorator, as in "passed via@agent.tool".
_NOBODY = frozenset({"the", "via", "with", "use", "using", "and", "by", "of"})
_FILE_TYPES = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "css", "js"})
_URL_PASSWORD = re.compile(
    r"""
    :// [^\s/:\"\[]{0,256} :                    # the user of postgres://ana:hunter2@db
    (?![0-9]{1,5} (?:[/?] | ['),|]))            # not a host and its port
    ([^\s/\"]{1,2048} | [^\s\"@]{1,256})        # the password, which may hold an at sign or a slash
    @ (?=[\w\[/])
    """,
    re.VERBOSE,
)

_DOTTED_SHAPE = re.compile(rb"\.0{1,3}\.0{1,3}\.0[0.]*")
_IPV4 = re.compile(
    r"""
    (?: (?<![0-9A-Za-z]) | (?<=[iI][pP]) ) (?<![0-9]\.)
    ((?:[0-9]{1,3}\.){3} [0-9]{1,3})            # 192.0.2.1
    (\.[0-9]{1,5})?                             # a port
    (?!\.?[0-9] | [A-Za-z])
    """,
    re.VERBOSE,
)
_VERSION_BEFORE = re.compile(
    r"""
    (?: (?<!con)versi[oó]n | \b(?:ver\b|v\b|firmware|section|chapter|clause) )
    (?:e?s | [ ]is)? [\s\\\"':=.]{0,6} \Z       # "version": "
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Such as "Chrome/".
_PRODUCT_BEFORE = re.compile(r"\b[A-Z][A-Za-z]+/\Z")
_LIKELY_VERSION_BEFORE = re.compile(
    r"""
    (?:
        [=~<>]=                                 # package>=
        | (?:release | build | (?:up|down)graded?(?:[ ]from|[ ]to)? | updated?[ ]to | bump(?:ed)?[ ]to) [ ]
    ) \Z
    """,
    re.IGNORECASE | re.VERBOSE,
)
_VERSION_AFTER = re.compile(r"[-+.](?:alpha|beta|rc|dev|post|snapshot|final|release|jar|whl|tar|dll)", re.IGNORECASE)

# An IPv6 address from its "::", or from the first of six colons, to its end.
_COLONS = re.compile(r":(?::|(?:[0-9a-fA-F]{1,4}:){5})[0-9a-fA-F:.]*")
_HEX_RUN = "0123456789abcdefABCDEF:"
_ZONE = re.compile(r"%[a-zA-Z0-9]{1,15}")
_PREFIX_LENGTH = re.compile(r"/([0-9]{1,3})(?![\w/])")
# The start of a slice in code, such as "items[".
_SLICE_BEFORE = re.compile(r"(?:[\w\])]\[|[:.\d], ?)\Z")
_LONGEST_IPV6 = 56


def at_signs(view: str) -> Iterator[Hit]:
    """What stands around an `@`: the password of a URL, or else an e-mail address."""
    in_urls = set()
    if "://" in view:
        for match in _URL_PASSWORD.finditer(view):
            in_urls.add(match.end(1))
            yield Hit(*match.span(1), "SECRET", match[1])
    for match in _DOMAIN.finditer(view):
        at = match.start()
        if at in in_urls or match["top"].lower() in _FILE_TYPES:
            continue
        if match["spaced"] and before(view, at, 1) == " ":
            at -= 1
        local = _LOCAL_BACKWARDS.match(before(view, at, 256)[::-1])
        if not local:
            continue
        name = _BEFORE_ADDRESS.sub("", local[0]).rstrip(".'’%+-")[::-1]
        is_git_remote = name == "git" and view.startswith(":", match.end())
        is_decorator = name in _NOBODY and len(match["top"]) > 3
        if name and not is_git_remote and not is_decorator:
            start = at - len(name)
            address = view[start : match.end()].replace(" ", "").lower()
            yield Hit(start, match.end(), EMAIL, unicodedata.normalize("NFC", address))


def ipv4(view: str, shape: bytes) -> Iterator[Hit]:
    """Find IPv4 addresses, except for what reads as a version or an amount."""
    for run in _DOTTED_SHAPE.finditer(shape):
        match = _IPV4.search(view, max(run.start() - 3, 0), run.end() + 1)
        if not match:
            continue
        written = match[1].split(".")
        octets = [int(octet) for octet in written]
        # A fifth number is a port, as tcpdump and netstat write it, unless the whole reads as a version or an OID.
        if max(octets) > 255 or (match[2] and octets[0] < 10) or _is_amount(written):
            continue
        start, end = match.span(1)
        if not _is_version(view, start, end, octets):
            yield _with_prefix_length(view, start, end, ".".join(map(str, octets)), 32)


def _is_version(view: str, start: int, end: int, octets: list[int]) -> bool:
    """Tell whether four dotted numbers are a version. Weak signs count only for numbers that look like one."""
    context = before(view, start, 24)
    # No host has an address that starts with 0.
    if _VERSION_BEFORE.search(context) or (octets[0] == 0 and 0 < max(octets) < 32):
        return True
    if (octets[0] < 10 or octets[2:] == [0, 0]) and _PRODUCT_BEFORE.search(context):
        return True
    return octets[0] < 10 and bool(_LIKELY_VERSION_BEFORE.search(context) or _VERSION_AFTER.match(view, end))


def _is_amount(written: list[str]) -> bool:
    """Tell whether the groups are an amount such as 1.200.000.000. An address with zero padding has it throughout."""
    return "000" in written and (len(written[0]) < 3 or written[-1] == "000")


def ipv6(view: str) -> Iterator[Hit]:
    """Find IPv6 addresses, without the label before them or the port after them."""
    for run in _COLONS.finditer(view):
        head = before(view, run.start(), _LONGEST_IPV6)
        start = run.start() - len(head) + len(head.rstrip(_HEX_RUN))
        if run.end() - start > _LONGEST_IPV6:
            continue
        written = view[start : run.end()]
        if _is_letter(before(view, start, 1)) or (written[:1] == ":" and written[:2] != "::"):
            # The run began with the end of a label, as in `src:2001:db8::1`.
            label, _, written = written.partition(":")
            if len(label) > 1 and label.isdigit():
                continue
            start += len(label) + 1
        end = start + len(written)
        if _is_letter(view[end : end + 1]):
            # It ran on into a word, which is a new sentence only after a full stop.
            written = written.rpartition(".")[0]
        written = written.rstrip(".")
        # What follows a last colon may be a port, or nothing.
        for candidate in (written, written.rpartition(":")[0]):
            end = start + len(candidate)
            if not _reads_as_address(view, start, end):
                continue
            address = _parse_ipv6(candidate)
            if address:
                zone = _ZONE.match(view, end)
                if zone:
                    end = zone.end()
                yield _with_prefix_length(view, start, end, address, 128)
                break


def _is_letter(character: str) -> bool:
    return character.isascii() and character.isalpha()


def _reads_as_address(view: str, start: int, end: int) -> bool:
    """Tell an address from code that is valid IPv6 too: `items[::2]`, `Face::add`, `f :: Int`."""
    written = view[start:end]
    context = before(view, start, 3)
    if written == "::":
        stands_alone = end == len(view) and context[-1:] in ("", " ")
        return stands_alone or context.endswith("=") or _PREFIX_LENGTH.match(view, end) is not None
    if re.fullmatch(r"[0-9]{0,3}::[0-9]{0,3}", written) and _SLICE_BEFORE.search(context):
        return view[end : end + 1] not in ("]", ",", "-")
    return written.count(":") > 2 or any(character.isdigit() for character in written)


def _parse_ipv6(written: str) -> str | None:
    try:
        return ipaddress.IPv6Address(written).packed.hex()
    except ValueError:
        return None


def _with_prefix_length(view: str, start: int, end: int, address: str, bits: int) -> Hit:
    """Make the hit for an address, taking in a prefix length such as `/24` if one follows."""
    length = _PREFIX_LENGTH.match(view, end)
    if length and int(length[1]) <= bits:
        return Hit(start, length.end(), IP, address + length[0])
    return Hit(start, end, IP, address)
