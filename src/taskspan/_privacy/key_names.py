"""What a key's name says of the value under it."""

import re
import string
from collections.abc import Iterable

from taskspan._privacy import personal
from taskspan._privacy.views import shape_of

# A key is secret when it ends with one of these. So `db_password` is, and `max_tokens` and `auth_types` are not.
_ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "passcode", "contraseña", "contrasena", "passwort"),
    *("passwordhash", "passwordconfirm", "passwordconfirmation", "secretstring", "secretvalue", "secretkeybase"),
    *("apikey", "apikeys", "accesskey", "secretkey", "privatekey", "signingkey", "encryptionkey", "accountkey"),
    *("masterkey", "subscriptionkey", "authkey", "securitycode", "socialsecuritynumber", "amzsignature"),
)
# These are everyday words too, or the ends of them. They count as whole words only, and in prose need more evidence.
_WORDS = (
    *("secret", "secrets", "token", "authorization", "auth", "cookie", "cookies", "credential", "credentials"),
    *("pass", "pwd", "pin", "otp", "cvv", "cvc", "ssn"),
)
_JOINED = r"(?:access|refresh|auth|api|id|session|csrf|bearer)token|(?:client|app|api)secret"
_HARMLESS = re.compile(
    r"(?:page|next|continuation|pagination|cursor|sync|stop|start|end|eos|bos|pad|unk|per|first|last|max)token"
    r"|(?:boarding|first|second|day|season|render)pass|(?:map|gpio)pin|priorauth(?:orization)?"
)
_SECRET = re.compile(rf"(?:{'|'.join(_ENDINGS)}|{_JOINED})\Z")
_WORD_IN_KEY = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
_SEPARATORS = re.compile(r"[\W_]+")
_MOST_REMEMBERED = 4096
_LONGEST_KEY = 100

_KEY_BYTES = (string.ascii_lowercase + "?").encode()
_INSIDE_A_KEY = b" _.-0"
_APART = bytes(byte if byte in _KEY_BYTES else ord(" ") for byte in range(256))


class KeyNames:
    def __init__(self, extra: Iterable[str]) -> None:
        self._extra = {_squeezed(key) for key in extra}
        self._kinds: dict[str, str] = {}
        words = [*_ENDINGS, *_WORDS, *self._extra, "value", *personal.WORDS, *personal.PHONE_WORDS]
        words += (ending for endings in personal.ENDINGS.values() for ending in endings)
        words += (word + after for word in personal.PHONE_WORDS for after in personal.AFTER_PHONE)
        shapes = {shape_of(word).translate(None, _INSIDE_A_KEY) for word in words}
        self._last_five = {shape[-5:] for shape in shapes if len(shape) >= 5}
        self._last_three = {shape[-3:] for shape in shapes if len(shape) < 5}
        self._has_tiny_key = any(len(shape) < 3 for shape in shapes)

    def may_occur_in(self, shape: bytes) -> bool:
        """Whether something in a text ends as a key with a kind does. Few texts pass, and only those are parsed."""
        ends = {piece[-5:] for piece in shape.replace(b"  ", b",").translate(_APART, _INSIDE_A_KEY).split()}
        if self._has_tiny_key or not self._last_five.isdisjoint(ends):
            return True
        return not self._last_three.isdisjoint([end[-3:] for end in ends])

    def may_end(self, shape: bytes) -> bool:
        """Whether `shape` ends as a key with a kind does."""
        end = shape.translate(None, _INSIDE_A_KEY)
        return self._has_tiny_key or end[-5:] in self._last_five or end[-3:] in self._last_three

    def kind_of(self, key: str) -> str:
        """`SECRET`, one of the kinds in `personal`, or an empty string for a key that says nothing of its value."""
        kind = self._kinds.get(key)
        if kind is None:
            end = key[-_LONGEST_KEY:]
            is_secret = self.is_certain(end) or last_word(end) in _WORDS
            kind = "SECRET" if is_secret else personal.kind_of([word.lower() for word in _WORD_IN_KEY.findall(end)])
            if len(self._kinds) >= _MOST_REMEMBERED:
                self._kinds = {}
            if len(key) <= _LONGEST_KEY:
                self._kinds[key] = kind
        return kind

    def kind_inside(self, outer: str, key: str) -> tuple[str, bool]:
        """The kind of `key` in an object under a key of the kind `outer`, and whether it is a part, as `zip` is."""
        if kind := self.kind_of(key):
            return kind, False
        name = _squeezed(key[-_LONGEST_KEY:]).rstrip("0123456789")
        return "" if name in personal.NOT_PERSONAL else outer, name in personal.PARTS

    def is_certain(self, key: str) -> bool:
        """Whether `key` names a secret even in prose, where a word such as "token" may mean something else."""
        return self.is_extra(key) or _SECRET.search(_squeezed(key).rstrip("0123456789")) is not None

    def is_extra(self, key: str) -> bool:
        return _squeezed(key) in self._extra


def _squeezed(key: str) -> str:
    return _SEPARATORS.sub("", key).lower()


def last_word(key: str) -> str:
    words = [word.lower() for word in _WORD_IN_KEY.findall(key)]
    return "" if not words or _HARMLESS.fullmatch("".join(words[-2:])) else words[-1]
