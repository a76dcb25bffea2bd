"""Values that only a key, a table's header or the words around them give away."""

import json
import random
import re
from collections import Counter

import pydantic
import pytest

from taskspan import Masker, mask
from taskspan._content.data_masker import mask_whole
from taskspan._content.encoder import ContentEncoder
from taskspan._content.rules.learned import LearnedValues

pytestmark = pytest.mark.any_version

PSEUDONYM = re.compile(r"<([A-Z_]+):[0-9a-f]{6}>")
MARKED = re.compile(r"«([A-Z_]+):([^»]*)»")
MASKER = Masker()


def labels(text):
    return PSEUDONYM.sub(r"<\1>", text)


def clear(example):
    return MARKED.sub(r"\2", example)


def expected(example):
    return MARKED.sub(r"<\1>", example)


PHONES = [
    "Phone: «PHONE:612 34 56 78»",
    "Tel. «PHONE:91 345 67 89», fax «PHONE:913456790».",
    "My mobile number is «PHONE:07700 900123», thanks",
    "Phone: «PHONE:(0161) 496 0000» (9 to 5)",
    "Tel: «PHONE:612345678» / «PHONE:913456789»",
    "Call me at «PHONE:555-0123» tomorrow",
    "Please call me back on «PHONE:0491 570 156» or «PHONE:0491 570 157».",
    "You can reach my husband at «PHONE:4155550123».",
    "Can you send the messages to «PHONE:0491570156»?",
    "Text «PHONE:0491 570 156» when it ships",
    "Mi teléfono es el «PHONE:612345678».",
    "Llámame al «PHONE:612 345 678» por favor",
    "Escríbeme por WhatsApp al «PHONE:55 1234 5678»",
    "MÓVIL: «PHONE:612.345.678»",
    "Téléphone : «PHONE:01.23.45.67.89»",
    "«PHONE:020 7946 0958» (mobile)",
    "It is «PHONE:(415) 555-0123», «PHONE:415-555-0124», «PHONE:415.555.0125» or «PHONE:1-800-555-0126».",
    "?phone=«PHONE:612345678»&page=2",
]
KEYS = [
    "Passenger: «NAME:Mia Li»",
    "**Patient:** «NAME:Ana de la Vega» (adult)\nGuest: «NAME:Bo Chen», Seat: 4A",
    "First name: «NAME:Ana María»\nLast name: «NAME:Ruiz de la Vega»\nOrder: 48213",
    "Apellidos: «NAME:Ruiz Gómez», fecha de nacimiento: «BIRTH_DATE:2 de mayo de 1980»",
    "Customer(first_name='«NAME:Ana»', dob='«BIRTH_DATE:1980-05-02»', tier='gold')",
    "Date of birth: «BIRTH_DATE:May 2, 1980». Ordered: 2025-03-14",
    "Shipping address: «ADDRESS:12 Elm St, Springfield». Please hurry.",
    "/find?last_name=«NAME:ruiz»&page=2",
    "<LastName>«NAME:Ruiz»</LastName><Total>12</Total><ApiKey>«SECRET:abc»</ApiKey>",
    "INSERT INTO t (last_name, password) VALUES ('«NAME:Ruiz»', '«SECRET:a b»'), ('«NAME:Li»', '«SECRET:c»')",
    "From: «NAME:Ana Ruiz» <«EMAIL:a@example.com»>\nSubject: Late order",
    'To: "«NAME:Ruiz, Ana»" <«EMAIL:a@example.com»>, «NAME:Li» <«EMAIL:li@example.com»>',
    "«NAME:Ana de la Vega» <«EMAIL:a@example.com»>",
    "Write to <«EMAIL:a@example.com»>\nContact <«EMAIL:b@example.com»>",
    "Order(customer=Customer(id=1, name='«NAME:Ana»'), item=Item(name='Kettle'))",
]
ASSIGNMENTS = [
    "PASSWORD ?= «SECRET:hunter»\nAPI_TOKEN += «SECRET:abc»\nexport SECRET_KEY ::= «SECRET:k7»\nPORT ?= 80",
    "DB_PWD?=«SECRET:hunter»",
    'password?: string = "«SECRET:hunter»"; apiKey!: string = "«SECRET:abc»"',
    "db:\n  password: «SECRET:correct horse battery» # rotate\n  host: db",
    "[db]\npassword = «SECRET:correct horse»\nhost = db",
    "password: «SECRET:two words» host: db",
    "PASSWORD=«SECRET:hunter» make test\nUse the password: «SECRET:hunter» to log in",
    "CREATE USER kim WITH PASSWORD '«SECRET:hunter»';",
    "ALTER USER kim IDENTIFIED BY '«SECRET:two words»';",
    "machine shop.example\n  login kim\n  password «SECRET:hunter»",
    "ENV DB_PASSWORD «SECRET:hunter»\nENV PORT 80",
    'password: str = "«SECRET:hunter»"\nlast_name: Optional[str] = "«NAME:Ruiz»"',
    "const apiKey: string | undefined = '«SECRET:k7»';",
    'let token: &str = "«SECRET:abc»";',
    'password := "«SECRET:hunter»"\nvar dbPassword string = "«SECRET:two»"',
    'char password[32] = "«SECRET:hunter»";',
    'api_key: SecretStr = SecretStr("«SECRET:abc»")',
    "DB_PASS=«SECRET:12»\npass: «SECRET:test123»\nPASS: «SECRET:hunter2»\npass=«SECRET:4821»",
]
NESTED = [
    "env:\n- name: DB_PASSWORD\n  value: |\n    «SECRET:hunter»\n- name: HOST\n  value: |\n    db",
    "password: &shared «SECRET:hunter»\ntoken: !!str «SECRET:1234»",
    "<tr><th>Password</th><td>«SECRET:hunter»</td></tr><tr><th>Host</th><td>db</td></tr>",
    "<password>«SECRET:hunter»</pass",
    "db:\n  password: |\n    «SECRET:one: two»\n\n    «SECRET:three»\n  host: db",
    "api_key: >-\n  «SECRET:abc»\nport: 1",
    "password:\n  «SECRET:hunter»\nport: 1",
    "secrets:\n  db: «SECRET:hunter»\n  mail:\n    - '«SECRET:a b»'\n  env: ${KEY}\nport: 1",
    "passwords:\n- «SECRET:one»\n- «SECRET:two»\nport: 1",
    "customer:\n  name: «NAME:Ana Ruiz»\n  plan:\n    name: Gold\nproduct:\n  name: Kettle",
    "users:\n  - id: 1\n    name:\n      first: «NAME:Ana»\n  - name: «NAME:Li»",
    "address:\n  line1: «ADDRESS:12 Elm St»\n  zip: «ADDRESS:90210»\n  country: US",
    "<password><![CDATA[«SECRET:a<b>c»]]></password>",
    "<customer>\n  <name>«NAME:Ana»</name>\n  <plan><name>Gold</name></plan>\n</customer>",
    "<credentials><db>«SECRET:hunter»</db></credentials><port>1</port>",
    "<address><zip>«ADDRESS:90210»</zip><country>US</country></address>",
    "<property><name>db.password</name><value>«SECRET:hunter»</value></property>",
    '<entry key="password">«SECRET:hunter»</entry><entry key="host">db</entry>',
]
COMMANDS = [
    "mysql -e 'select 1; select 2' -p«SECRET:hunter»; cp -pr a b",
    "curl -su kim:«SECRET:hunter» shop.example",
    "curl -s -u kim:«SECRET:hunter» https://shop.example/orders",
    "docker exec db mysql -u root -p«SECRET:hunter» shop",
    "sshpass -p '«SECRET:two words»' ssh -p 22 shop",
    "docker login -u kim \\\n  -p «SECRET:hunter» registry.example",
    "redis-cli -a «SECRET:hunter» ping && ls -a docs",
    "tool --password «SECRET:hunter» --api-key «SECRET:abc» --token «SECRET:k7Hq» --port 1",
    "https://a.blob.example/b?sv=2024-11-04&sig=«SECRET:aB3%2FxY9zQ%3D»&sp=r",
    "https://storage.example/b?X-Goog-Expires=900&X-Goog-Signature=«SECRET:9f8e7d6c5b4a»",
    "https://cdn.example/b?Expires=17&Signature=«SECRET:aB3~xY9-zQ__»&Key-Pair-Id=K2",
]
INTRODUCTIONS = [
    "My name is «NAME:Ana». Tell «NAME:Ana» when it ships.",
    "Hello! I'm «NAME:Ana Ruiz», and I'm a Gold member. Ms «NAME:Ruiz» to you.",
    "I’m «NAME:Ana de la Vega» and I need help",
    "I am Dr. «NAME:Ruiz»",
    "Hi, this is «NAME:Ana». My last name is «NAME:O'Neil».",
    "This is «NAME:John F. Ruiz» calling",
    "hi my name is «NAME:ana ruiz» and my order is late",
    "Hola, me llamo «NAME:José Núñez» y tengo un pedido",
    "Mi nombre es «NAME:Ana». Soy «NAME:Bea Ruiz».",
]
ERRORS = [
    "DETAIL:  Key (shop, last_name, phone)=(7, «NAME:Ruiz», «PHONE:612345678») already exists.",
    'Key (lower(last_name::text))=(«NAME:ruiz») is not present in table "people".',
    "Key (street, shop)=(«SECRET:12 Elm St, Flat (2), 7») already exists.",
    "Key (order_id)=(48213) already exists.",
    "DETAIL:  Failing row contains («SECRET:1, Ruiz (Ana), null»).\nCONTEXT: none",
    "(1062, \"Duplicate entry '«SECRET:O'Neil-612345678»' for key 'people.by_name'\")",
    "[SQL: INSERT INTO t (a, b) VALUES (?, ?)]\n[parameters: «SECRET:('Ruiz]', \"O'Neil\", 3)»]\n(Background at: x)",
    "[parameters: «SECRET:[{'param_1': 'Ruiz'}, {'param_1': 'a\\nb'}]»] and more",
]
TABLES = [
    "| Password | «SECRET:hunter» |",
    "id,last_name,total\n1,«NAME:Ruiz»,9\n«SECRET:2 Vega»",
    "```\nid,last_name,total\n1,«NAME:Ruiz»,9\n«SECRET:Vega»\n```",
    " id | last_name\n----+----------\n  1 | «NAME:Ruiz»\n(1 row)",
    "id,last_name,total\n1,«NAME:Ruiz»,9\nThat is all of them",
    "┃ id ┃ last_name ┃\n┡━━━━╇━━━━━━━━━━━┩\n│ 1  │ «NAME:Ruiz» │\n└────┴───────────┘",
    "INSERT INTO u (password) VALUES ('«SECRET:hunter»'), ('«SECRET:two»')",
    "last_name\n«NAME:Ruiz»\n«NAME:de la Vega»\n«NAME:O'Neil»\n\nThanks",
    "Found these:\nphone\r\n«PHONE:612345678»\r\n«PHONE:913456789»\r\n",
    " password \n----------\n «SECRET:hunter»\n(1 row)",
    "| Last Name |\n|---|\n| «NAME:Ruiz» |",
    "id,last_name\n\n1,«NAME:Ruiz»\n\n\n2,«NAME:Li»\n\nsku,total\nA1,many",
    "first_name,last_name\n«NAME:Ana»,«NAME:Ruiz»\n\n«NAME:Bo»,«NAME:Li»\n\nThanks, all",
    "   id last_name      phone\n0   1      «NAME:Ruiz»  «PHONE:612345678»\n1   2       NaN  «PHONE:913456789»",
    "  Full Name password city\n0  «NAME:Bea Ruiz»   «SECRET:hunter»  Rio\n\n[1 rows x 3 columns]",
    " id Last Name  age\n  1  «NAME:Bea Ruiz»   31\n  2        «NAME:Li»   45",
    "   surname  age\nid             \n1     «NAME:Ruiz»   31",
    " id surname  age\n100    «NAME:Ruiz»   31",
    " id first_name last_name\n100        «NAME:Ana»      «NAME:Ruiz»",
    'id,last_name,password,total\n1,«NAME:Ruiz»,«SECRET:hunter»,12.5\n2,"«NAME:O\'Neil, Jr»",«SECRET:x y»,7\n',
    'street;phone\r\n"«ADDRESS:12 Elm St\nFlat 2»";«PHONE:612345678»\r\n«ADDRESS:Calle Sol 3»;\r\n\r\nThanks; bye',
    "Users:\nuser\tAPI key\nana\t«SECRET:k7Hq»\nluis\t«SECRET:m2Lz»",
    "| id | Last Name | dob |\n|---|---|---|\n| 1 | «NAME:Ruiz» | «BIRTH_DATE:1980-05-02» |\n\nDone | ok",
    " id | surname | total\n----+---------+------\n  1 | «NAME:Ruiz»    |    12\n(1 row)",
    "   id  last_name  password\n0   7       «NAME:Ruiz»   «SECRET:hunter»",
    "password,id,note\n«SECRET:hunter,1»\n«SECRET:x»,2,fine",
    "| note | last_name |\n|---|---|\n«SECRET:| a \\| b | Ruiz |»\n| c | «NAME:Li» |",
    "id,note,password\n«SECRET:1,two»\n«SECRET:lines»\n2,one,«SECRET:hunter»\nDone",
    'id,"note, long",password\n1,a,«SECRET:hunter»',
    "last_name,total\n«NAME:Ruiz»,12",
    "INSERT INTO u (last_name, pin) VALUES («SECRET:'O''Neil', 'x)'»), ('«NAME:Li»', '«SECRET:y»');",
    "COPY public.u (id, last_name, password) FROM stdin;\n1\t«NAME:Ruiz»\t«SECRET:hunter»\n\\.",
    "| Field | Value |\n|---|---|\n| Id | 7 |\n| **Last name** | «NAME:Ruiz» |\n| Password | «SECRET:hunter» |",
    "Key      Value\n---      -----\nlease    12h\nttl      1h\ntoken    «SECRET:k7Hq»",
    "scope,setting,value\napp,host,db\napp,port,1\napp,db_password,«SECRET:hunter,two»",
    "-[ RECORD 1 ]----\nid        | 7\nlast_name | «NAME:Ruiz»\ntotal     | 9\npassword  | «SECRET:hunter»",
    "password\t«SECRET:hunter2»\nhost\tdb",
]
IN_TEXT = PHONES + KEYS + ASSIGNMENTS + NESTED + COMMANDS + INTRODUCTIONS + ERRORS + TABLES
DATA = [
    ["mysql", "-u", "root", "-p«SECRET:hunter»", "shop"],
    {"argv": ["curl", "-u", "kim:«SECRET:a b»", "--token", "«SECRET:abc»", "--password=«SECRET:x»"]},
    {"command": "redis-cli", "args": ["-a", "«SECRET:hunter»", "ping"]},
    {"pass": 12, "ean": "4006381000093", "gtins": [4006381000093], "card": "«CARD:4222222222222»"},
    [{"pass": 1200, "fail": 3}],
    {"user": "kim", "pass": "«SECRET:12»"},
    [{"field": "phone", "value": "«PHONE:612345678»"}, {"field": "order", "value": "712345678"}],
    [{"value": "«NAME:Ruiz»", "label": "Last name"}, {"path": "/password", "op": "add", "value": "«SECRET:x»"}],
    {"fieldName": "surname", "old_value": "«NAME:Ruiz»", "new_value": "«NAME:Li»"},
    {"name": {"first": "«NAME:Ana»", "last": "«NAME:Ruiz»", "locale": "es"}, "page": {"first": "a", "last": "z"}},
    {"name": [{"use": "official", "given": ["«NAME:Ana»", "«NAME:Bea»"]}]},
    {"customer": {"plan": {"name": "Gold"}, "name": "«NAME:Ana Ruiz»"}, "product": {"name": "Kettle"}},
    {"users": [{"id": 1, "name": "«NAME:Ana»"}, {"Name": "«NAME:Li»"}]},
    ["id,last_name,password", "1,«NAME:Ruiz»,«SECRET:hunter»", "", "2,«NAME:Li»,«SECRET:x»"],
    ["id\tphone\n", "1\t«PHONE:612345678»\n"],
    [{"loc": ["body", "password"], "msg": "Short", "input": "«SECRET:x»"}, {"loc": ["n"], "msg": "No", "input": "y"}],
    {"headers": [["Authorization", "«SECRET:Basic YW5h»"], ["Accept", "text/html"], ["X-Api-Key", "«SECRET:k7»"]]},
    [["Accept", "text/html"], ["Set-Cookie", "«SECRET:sid=9f8e; Path=/»"], ["password", "«SECRET:my_secret»"]],
    [["password", "«SECRET:hunter»"], ["Accept", "json"]],
    [["id", "lastName", "password"], [1, "«NAME:Ruiz»", "«SECRET:hunter»"], [2, "«NAME:Li»", None]],
    [["password", "email"], ["«SECRET:hunter»", "none"]],
    {"columns": ["id", "apellidos", "total"], "rows": [[1, "«NAME:Ruiz Gómez»", 12.5]]},
    [{"Key": "password", "Value": "«SECRET:hunter»"}, {"name": "phone", "value": "«PHONE:612345678»"}],
    {"last_name": "«NAME:Ruiz»", "lastName": "«NAME:Núñez»", "LAST-NAME": "«NAME:Li»", "name": "Blue kettle"},
    {
        "primer_apellido": "«NAME:Ruiz»",
        "nombre_completo": "«NAME:Ana Ruiz»",
        "nombre": "Tetera",
        "surnames": ["«NAME:Li»"],
    },
    {
        "billingAddress": "«ADDRESS:12 Elm St»",
        "address_line_2": "«ADDRESS:Flat 2»",
        "dirección": "«ADDRESS:Calle Sol 3»",
    },
    {
        "address": {
            "line1": "«ADDRESS:12 Elm St»",
            "zip": "«ADDRESS:90210»",
            "country": "US",
            "first_name": "«NAME:Ana»",
        }
    },
    {"dateOfBirth": "«BIRTH_DATE:1980-05-02»", "fecha_nacimiento": "«BIRTH_DATE:02/05/1980»", "day": "2025-03-14"},
    {
        "mobilePhone": "«PHONE:612345678»",
        "fax_no": "«PHONE:555 0123»",
        "phones": ["«PHONE:913456789»"],
        "phone_id": "1234567",
    },
]
READABLE = [
    "interface Login { password?: string; token?: string }\nif password != other: Secret::new()",
    "Customer: Hello There\nCustomer: Thank You\nCustomer: New York is too far\nPassenger: Adult\nRequest: Get Orders",
    "cat notes | grep password | wc -l",
    "The washing machine asks for a login and a password every time",
    "Collect the first name, last name, and date of birth.\nUse one voucher, one credit card, and no cash.",
    "--- PASS: TestRefund (0.02s)\nPASS: test_login\nPASS: tests/cart.py::total",
    "| suite | pass | fail |\n|---|---|---|\n| cart | 12 | 3 |",
    "pass,fail\n12,3",
    "pass=12 fail=3, tests_pass: 1400",
    "EAN: 4006381000093",
    "ean,price\n4006381000093,12",
    "mysql -u root -p shop; mkdir -p logs; docker run -p 80:80 web; psql --no-password shop",
    "Pass the --token option, or --password-stdin now. curl -u kim https://shop.example",
    "if not password:\n    raise Missing\nclass Credentials:\n    pass",
    "password:\n  type: string\n  minLength: 8",
    "usage: login <user> <password> and <b>go</b>",
    "| Field | Description |\n|---|---|\n| password | What you log in with |",
    "INSERT INTO u (last_name, password) VALUES (?, ?), ($1, $2), (%s, :pw)",
    "Please give me your first name, last name, and the date on which you were born.\nThanks, Support",
    "I'm Sorry. I'm Spanish, I am NOT HAPPY, this is New York, and my name is misspelled.",
    "Hi, I'm Claude. My name is on the ticket. Soy de Madrid.",
    "Password\nChoose a long one.\n\nLast name\nThe family name of the user\n\nAddress\nWhere it goes",
    "first_name\nlast_name\nemail\ncreated_at",
    "I forgot my password\nThanks\n\nToken\nExample",
    "    return password\n    return username",
    '{"tool": {"name": "search"}, "customer": {"name": {"type": "string"}}, "name": {"en": "Kettle"}}',
    "Order 415-555-0123 and invoice no. 212.555.0124 were paid",
    "I called about order 612345678, and my phone order 12345678 is late",
    "The phone is 1.200.000 pesos, the mobile was 1299.99, and the iPhone 1234567 is sold",
    "Call me on 2025-03-14 or on 14/03/2025",
    "tool call 1234567 sent a message at 1735142400 to 1 000 000 mobile users",
    "Llamé por el pedido 612345678",
    "Two issues to address: the delay, and the refund",
    "def greet(first_name: str, last_name: Optional[str] = None):\n    self.first_name = first_name",
    "last_name = Column(String)\nfirst_name = user.first_name\naddress = models.CharField(max_length=100)",
    '{"name": "Ana", "full_name": "acme/shop", "address": "0x1f", "mac_address": "aa-bb", "file_name": "Report"}',
    '{"required": ["first_name", "last_name"], "enum": ["red", "blue"], "fields": ["password", "email"]}',
    '{"last_name": {"type": "string", "description": "The family name"}}',
    "id,name,total\n1,Blue kettle,12.5",
    "connect(user, password,\n        host, port)\nnames = [\n    'id', 'token',\n    'left', 'right',\n]",
    '{"addresses": [{"ip": "eth0", "path": "a.b"}]}',
]


@pytest.mark.parametrize("example", IN_TEXT)
def test_in_text(example):
    masked = mask(clear(example))

    assert labels(masked) == expected(example)
    assert mask(masked) == masked


@pytest.mark.parametrize("example", IN_TEXT)
def test_in_text_inside_json(example):
    written = json.dumps({"n": 2, "body": clear(example), "next": "a, b"})

    assert json.loads(labels(mask(written))) == {"n": 2, "body": expected(example), "next": "a, b"}


@pytest.mark.parametrize("example", DATA, ids=str)
def test_data_and_its_text_get_the_same_pseudonyms(example):
    written = json.dumps(example, ensure_ascii=False)
    data = json.loads(clear(written))
    masked = ContentEncoder(MASKER, 60_000).value(data)

    assert json.loads(labels(masked)) == json.loads(expected(written))
    for text in (json.dumps(data), json.dumps(data, indent=2, ensure_ascii=False)):
        assert json.loads(MASKER(text)) == json.loads(masked)
    assert MASKER(repr(data)) == repr(json.loads(masked))
    assert ContentEncoder(MASKER, 60_000).value(json.loads(masked)) == masked


@pytest.mark.parametrize(
    "inner", ['[["password", "«SECRET:hunte»', '{"last_name": "«NAME:Ru»', '{"password": "«SECRET:hu»']
)
def test_json_that_was_cut_inside_a_json_string(inner):
    assert json.loads(labels(mask(json.dumps({"a": clear(inner), "b": 1})))) == {"a": expected(inner), "b": 1}


class Account(pydantic.BaseModel):
    phone: int
    password: str = pydantic.Field(min_length=12)
    surnames: list[int] = []
    quantity: int = 0


@pytest.mark.parametrize("write", [str, repr, lambda error: json.dumps([str(error)]), pydantic.ValidationError.json])
def test_the_inputs_that_a_validation_error_quotes(write):
    with pytest.raises(pydantic.ValidationError) as refused:
        Account(phone="612-3", password='hun"ter', surnames=["Ruiz"], quantity="plenty")
    masked = mask(write(refused.value))

    assert not re.search("612-3|hun|ter\\b|Ruiz", masked)
    assert "plenty" in masked
    assert "at least 12 characters" in masked
    assert mask(masked) == masked
    assert not re.search("612-3|hun|Ruiz", ContentEncoder(MASKER, 60_000).value(refused.value.errors()))


def test_an_input_whose_key_pydantic_cut_out():
    with pytest.raises(pydantic.ValidationError) as refused:
        Account(note="n" * 50, password="hunter-and-gatherer")

    assert "gatherer" in str(refused.value)
    assert "gatherer" not in mask(str(refused.value))


def test_a_field_is_masked_by_its_name_or_its_alias():
    class Row(pydantic.BaseModel):
        n: str = pydantic.Field(alias="last_name")
        p: str = pydantic.Field(serialization_alias="password")
        first_name: str = pydantic.Field(alias="f")
        order_id: int = pydantic.Field(alias="orderId")

    masked = ContentEncoder(MASKER, 60_000).value(Row(last_name="Ruiz", p="hunter", f="Ana", orderId=7))
    wanted = {"last_name": "<NAME>", "password": "<SECRET>", "first_name": "<NAME>", "order_id": 7}
    assert json.loads(labels(masked)) == wanted


def test_numbers_under_a_personal_key():
    data = {"phone": 612345678, "dob": {"day": 2, "month": 5, "year": 1980}, "total": 712345678}
    wanted = {"phone": "<PHONE>", "dob": dict.fromkeys(data["dob"], "<BIRTH_DATE>"), "total": 712345678}

    assert json.loads(labels(ContentEncoder(MASKER, 60_000).value(data))) == wanted
    assert json.loads(labels(MASKER(json.dumps(data)))) == wanted


@pytest.mark.parametrize("text", READABLE)
def test_what_only_looks_personal_stays_readable(text):
    assert mask(text) == text


def test_what_a_key_gave_away_is_masked_in_the_rest_of_the_task():
    found = LearnedValues()
    customer = {"note": "Ask José", "first_name": "José", "last_name": "Price", "customer_name": "Acme Shipping"}
    customer |= {"street": "12 Elm St, Springfield", "phone": "612 34 56 78"}
    recorded = json.loads(ContentEncoder(MASKER, 60_000, (), found).value(customer))
    prose = "JOSE Price, of 12 Elm St. (612345678), asks Acme for the price of shipping to San Josefa."

    assert recorded["note"] == f"Ask {recorded['first_name']}"
    masked = ContentEncoder(MASKER, 60_000, (), found).text(prose)
    assert (
        labels(masked) == "<NAME> <NAME>, of <ADDRESS>. (<PHONE>), asks <NAME> for the price of shipping to San Josefa."
    )
    assert masked.startswith(f"{recorded['first_name']} {recorded['last_name']}")
    assert labels(ContentEncoder(MASKER, 60_000, (), found).text(json.dumps(["a\nJosé"]))) == '["a\\n<NAME>"]'
    assert ContentEncoder(MASKER, 60_000, (), LearnedValues()).text(prose) == prose


def test_a_text_that_was_masked_before_is_masked_for_what_its_own_task_knows_now():
    prose = "It’s Mia \N{WAVING HAND SIGN} Mia and Noah, not Miami or Mia\u0301s."
    first_task = ContentEncoder(MASKER, 60_000)
    second_task = ContentEncoder(MASKER, 60_000)
    first_task.value({"first_name": "Mia"})
    second_task.value({"first_name": "Noah"})

    assert labels(first_task.text(prose)) == prose.replace("Mia ", "<NAME> ")
    assert labels(second_task.text(prose)) == prose.replace("Noah", "<NAME>")
    first_task.value({"first_name": "Noah"})
    assert labels(first_task.text(prose)) == prose.replace("Mia ", "<NAME> ").replace("Noah", "<NAME>")


@pytest.mark.parametrize("between", [" ", "’", "\N{WAVING HAND SIGN}", " é ", "7"])
def test_a_learned_name_is_found_each_time_that_it_stands_in_a_text(between):
    content = ContentEncoder(MASKER, 60_000)
    content.value({"first_name": "Mia"})

    assert labels(content.text(between.join(["Mia", "Mia", "Miami", "Mia"]))) == between.join(
        ["<NAME>", "<NAME>", "Miami", "<NAME>"]
    )


def test_a_name_in_a_script_without_spaces_is_found_again():
    assert labels(mask('{"full_name": "王小明"} 请联系王小明先生')) == '{"full_name": "<NAME>"} 请联系<NAME>先生'


def test_a_task_remembers_a_bounded_number_of_names():
    found = LearnedValues()
    names = ["Zu" + "".join(chr(ord("a") + int(digit)) for digit in str(number)) for number in range(10_000)]
    found.add(("NAME", name) for name in names)

    assert [bool(found.hits(name)) for name in (names[0], names[-4000], names[-1])] == [False, True, True]


@pytest.mark.parametrize("finish_reason", [None, "error", "length"])
@pytest.mark.parametrize("start", ["4111 1111 1111", "4111-11", "555555555555", "ES91 2100 0418 "])
def test_the_start_of_a_card_at_the_end_of_a_cut_reply(start, finish_reason):
    blocks = [{"type": "text", "text": "Order 48213"}, {"type": "text", "text": f"Your card is {start}"}]
    (output,) = json.loads(ContentEncoder(MASKER, 60_000).output(blocks, finish_reason))

    assert output["parts"][0]["content"] == "Order 48213"
    assert labels(output["parts"][1]["content"]).strip() in ("Your card is <CARD>", "Your card is <IBAN>")
    assert start in ContentEncoder(MASKER, 60_000).output(blocks, "stop")


def test_a_whole_tape_is_masked_with_one_pseudonym_for_one_value(monkeypatch):
    monkeypatch.delenv("TASKSPAN_MASK_KEY", raising=False)
    result = {"last_name": "Quillfeather", "email": "zoe@example.com", "password": {"old": 1}, "card": 4111111111111111}
    image = {"type": "base64", "data": "iVBORw0KGgo" + "aB3/" * 500}
    tape = [{"brief": "Ms Quillfeather, " + "and so on " * 50_000}, {"result": result}, json.dumps(result), image]
    masked = mask_whole(tape, Masker())

    assert not re.search("Quill|zoe|4111", json.dumps(masked))
    assert masked[0]["brief"] == f"Ms {masked[1]['result']['last_name']}, " + "and so on " * 50_000
    assert json.loads(masked[2]) == masked[1]["result"]
    assert masked[3] == image
    monkeypatch.setenv("TASKSPAN_MASK_KEY", "another process")
    assert mask_whole(masked, Masker()) == masked


def each_line(margin):
    return lambda text, rng: "\n".join(margin(number, rng) + line for number, line in enumerate(text.split("\n"), 8))


def coloured(text, rng):
    codes = ["\x1b[0m", "\x1b[01;31m\x1b[K", "\x1b[38;5;208m", "\x1b[m", "\x1b(B"]
    return "".join(rng.choice(codes) + character if rng.random() < 0.2 else character for character in text)


MARGINS = [
    each_line(lambda number, rng: f"{number:6}\t"),
    each_line(lambda number, rng: f"{number}\t"),
    each_line(lambda number, rng: f"{number:6}→"),
    each_line(lambda number, rng: f"{number}:"),
    each_line(lambda number, rng: f"{number}: "),
    each_line(lambda number, rng: f"{number:3} | "),
    each_line(lambda number, rng: f"src/data.txt:{number}:"),
    each_line(lambda number, rng: f"{number:7} "),
    each_line(lambda number, rng: "+"),
    each_line(lambda number, rng: "+" if number == 8 else rng.choice("+- ")),
    each_line(lambda number, rng: "> "),
]
BY_FORM = [
    "«API_KEY:sk-ant-api03-aB3daB3daB3daB3d»\n«CARD:4111 1111 1111 1111»\n«PHONE:+34 612 34 56 78»",
    "«IP:203.0.113.7»\n«IP:2001:db8::1»\n«EMAIL:ana@example.com»\n«US_SSN:078-05-1123»\n«ES_DNI:12345678Z»",
    "«PRIVATE_KEY:-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB»",
]


def left_in_clear(text):
    """The letters and digits of a masked text, without those of colour codes and pseudonyms."""
    return Counter(filter(str.isalnum, re.sub(r"\x1b(\[[0-9;]*[mK]|\(B)", "", PSEUDONYM.sub("", text))))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_decorating_a_text_reveals_nothing_that_the_plain_text_hides(seed):
    rng = random.Random(seed)
    for example in IN_TEXT + BY_FORM:
        plain = decorated = clear(example)
        for margin in rng.choices(MARGINS, k=rng.randint(0, 2)):
            decorated = margin(decorated, rng)
        in_margins = left_in_clear(decorated) - left_in_clear(plain)
        if rng.random() < 0.5:
            decorated = coloured(decorated, rng)
        if rng.random() < 0.3:
            masked = json.loads(MASKER(json.dumps({"stdout": decorated})))["stdout"]
        else:
            masked = MASKER(decorated)

        revealed = left_in_clear(masked) - left_in_clear(MASKER(plain)) - in_margins
        assert not revealed, repr(masked)


def test_decoration_stays_and_changes_no_pseudonym():
    key, address, name = (MASKER(text).split("=")[-1] for text in ("pin=12", "ana@example.com", "surname=Ruiz"))

    assert MASKER("\x1b[1mpin\x1b[0m=\x1b[32m12\x1b[0m") == f"\x1b[1mpin\x1b[0m=\x1b[32m{key}\x1b[0m"
    assert MASKER("+to,surname\n+ana@example.com,Ruiz") == f"+to,surname\n+{address},{name}"
    assert MASKER("> | id | pin |\n> |---|---|\n> | 1 | 12 |") == f"> | id | pin |\n> |---|---|\n> | 1 | {key} |"
    assert MASKER("surname=Ruiz\n\x1b[31mRuiz\x1b[0m") == f"surname={name}\n\x1b[31m{name}\x1b[0m"


def test_the_tail_of_a_long_numbered_table_is_masked_by_its_header():
    lines = ["password,total", *(f"hunter,{number}" for number in range(30_000))]
    numbered = [f"\x1b[32m{number:6}\x1b[0m\t{line}" for number, line in enumerate(lines, 1)]

    for table in ("\n".join(numbered), json.dumps({"stdout": "\n".join(numbered)}), numbered[:3] + numbered[-1:]):
        recorded = ContentEncoder(MASKER, 4000).value(table)
        assert "hunter" not in recorded and "29999" in recorded


def test_a_row_of_data_that_does_not_fit_is_masked_whole():
    rows = [["id", "note", "password"], [1, "hunter"], [2, "fine", "x"]]

    for masked in (ContentEncoder(MASKER, 60_000).value(rows), MASKER(json.dumps(rows))):
        assert json.loads(labels(masked))[1:] == [["<SECRET>"], [2, "fine", "<SECRET>"]]


@pytest.mark.parametrize(
    ("value", "example"),
    [
        ("José Núñez", "«SENSITIVE:JOSE_NUNEZ», «SENSITIVE:josénúñez» and «SENSITIVE:Jose\u0301  Nun\u0303ez»"),
        ("Maria", "Omar, I am «SENSITIVE:maría»"),
        ("Ann", "planning for «SENSITIVE:Ann»"),
        ("AB1234", "«SENSITIVE:ab 12-34»"),
        ("O'Neil", "«SENSITIVE:O’Neil» or «SENSITIVE:O\\'Neil»"),
        ("Weiß", "«SENSITIVE:WEISS»"),
        ("하", "한 «SENSITIVE:하»"),
        ("+-+", "a «SENSITIVE:+-+» b"),
    ],
)
def test_the_spellings_of_a_sensitive_value(value, example):
    among_many = (*(f"Vera Quill{number}" for number in range(2100)), value)
    masked = ContentEncoder(MASKER, 60_000, among_many).text(clear(example))

    assert labels(masked) == expected(example)
    assert len({match[0] for match in PSEUDONYM.finditer(masked)}) == 1
