"""The keys whose names say that the value under them is a secret or personal.

Masking uses them, and so does the reading of a model whose field has two names.
"""

import re


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# A key is secret when it ends with one of these. So `db_password` is, and `max_tokens` and `auth_types` are not.
SECRET_ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "passcode", "contraseña", "contrasena", "passwort"),
    *("passwordhash", "passwordconfirm", "passwordconfirmation", "secretstring", "secretvalue", "secretkeybase"),
    *("apikey", "apikeys", "accesskey", "secretkey", "privatekey", "signingkey", "encryptionkey", "accountkey"),
    *("masterkey", "subscriptionkey", "authkey", "securitycode", "socialsecuritynumber", "amzsignature"),
)
# These are everyday words too, or the ends of them. They count as whole words only, and in prose need more evidence.
SECRET_WORDS = (
    *("secret", "secrets", "token", "authorization", "auth", "cookie", "cookies", "credential", "credentials"),
    *("pass", "pwd", "pin", "otp", "cvv", "cvc", "ssn"),
)
_JOINED = r"(?:access|refresh|auth|api|id|session|csrf|bearer)token|(?:client|app|api)secret"
_HARMLESS = re.compile(
    r"""
    (?:page|next|continuation|pagination|cursor|sync|stop|start|end|eos|bos|pad|unk|per|first|last|max) token
    | (?:boarding|first|second|day|season|render) pass      # the last two words of boarding_pass, joined
    | (?:tests|checks|num|total) pass                       # tests_pass
    | (?:map|gpio) pin
    | priorauth (?:orization)?
    """,
    re.VERBOSE,
)
_SECRET = re.compile(rf"(?:{'|'.join(SECRET_ENDINGS)}|{_JOINED})\Z")
# The words of "myAPIKey_id" are "my", "API", "Key" and "id".
_WORD_IN_KEY = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]*")
_SEPARATORS = re.compile(r"[\W_]+")

_BEFORE_NAME = word_set("""
    first last middle given family sur fore full maiden legal nick preferred real customer client patient contact holder
    recipient sender employee passenger guest buyer person member applicant beneficiary billing shipping student payer
    payee spouse mothers fathers vor nach
""")
_AFTER_NOMBRE = word_set("completo depila cliente delcliente titular deltitular paciente delpaciente destinatario")
_AFTER_DIRECCION = word_set("""
    postal fiscal envio deenvio envío deenvío entrega deentrega facturacion defacturacion facturación defacturación
""")

ENDINGS = {
    "NAME": (
        *(f"{word}{name}" for word in _BEFORE_NAME for name in ("name", "names")),
        *(f"nombre{word}" for word in _AFTER_NOMBRE),
        *word_set("""
            apellido apellidos apellidopaterno apellidomaterno primernombre segundonombre nameoncard cardholder
            accountholder namefirst namelast prenom prénom nomdefamille cognome sobrenome
        """),
    ),
    "STREET": (*word_set("street streetname streetaddress addressline calle domicilio strasse straße"),),
    "ADDRESS": (
        *word_set("address addresses addr adresse anschrift indirizzo endereco endereço"),
        *(f"{word}{after}" for word in ("direccion", "dirección") for after in ("", *_AFTER_DIRECCION)),
    ),
    "BIRTH_DATE": (
        *word_set("""
            dateofbirth birthdate birthday birthdt datebirth fechadenacimiento fechanacimiento fechanac geburtsdatum
            datedenaissance datadenascimento datadinascita
        """),
    ),
}
"""A key is of a kind when it ends with one of these, whatever its case and separators."""

WORDS = {"dob": "BIRTH_DATE", "born": "BIRTH_DATE", "fname": "NAME", "lname": "NAME"}
"""These count as a key's whole last word only."""

PHONE_WORDS = word_set("""
    phone phones telephone tel mobile cell cellphone fax msisdn whatsapp landline phonenumber phonenumbers phoneno
    homephone workphone mobilephone mobilenumber faxnumber telefono teléfono telefonos teléfonos tfno tlf movil móvil
    celular telefon telefone
""")
AFTER_PHONE = word_set("number numbers no num nr home work office primary contacto fijo cliente")


def kind_of(key: str) -> str:
    """`SECRET`, one of the personal kinds, or an empty string for a key that says nothing of its value."""
    if is_certainly_secret(key) or last_word(key) in SECRET_WORDS:
        return "SECRET"
    return _personal_kind([word.lower() for word in _WORD_IN_KEY.findall(key)])


def is_certainly_secret(key: str) -> bool:
    """Tell whether `key` has an ending that is no everyday word, as `db_password2` has."""
    return _SECRET.search(squeezed(key).rstrip("0123456789")) is not None


def _personal_kind(words: list[str]) -> str:
    """The kind of the key that has these lower-case words, or an empty string."""
    if not words:
        return ""
    joined = "".join(words)
    for kind, endings in ENDINGS.items():
        if joined.endswith(endings):
            return kind
    while len(words) > 1 and words[-1] in AFTER_PHONE:
        words = words[:-1]
    if words[-1] in PHONE_WORDS:
        return "PHONE"
    return WORDS.get(words[-1], "")


def squeezed(key: str) -> str:
    """Return `key` in lower case and without separators, so that `API-Key` and `api_key` are equal."""
    return _SEPARATORS.sub("", key).lower()


def last_word(key: str) -> str:
    """Return the last word of `key` in lower case, or an empty string for a harmless key such as `page_token`."""
    words: list[str] = [word.lower() for word in _WORD_IN_KEY.findall(key)]
    if not words or _HARMLESS.fullmatch("".join(words[-2:])):
        return ""
    return words[-1]
