import json
import re
import runpy
import signal

import pytest
from support import ROOT, data_path, processes, recall

from taskspan import Masker, mask

pytestmark = pytest.mark.any_version

PSEUDONYM = re.compile(r"<([A-Z_]+):[0-9a-f]{6}>")


@pytest.mark.parametrize(
    ("label", "spellings"),
    [
        ("EMAIL", ["ana@example.com", "ANA@Example.COM", "ana%40example.com", "ana [at] example [dot] com"]),
        ("EMAIL", ["josé.o'neil+shop@correo.example.es"]),
        ("PHONE", ["+34 612 34 56 78", "+34-612-345-678", "0034 612345678", "+34612345678"]),
        ("CARD", ["4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111", "4111\xa01111\xa01111\xa01111"]),
        ("CARD", ["3782 822463 10005"]),
        ("IBAN", ["ES9121000418450200051332", "es91 2100 0418 4502 0005 1332", "ES91-2100-0418-4502-0005-1332"]),
        ("IP", ["192.168.1.20"]),
        ("IP", ["2001:db8::1", "2001:DB8:0:0:0:0:0:1"]),
        ("ES_DNI", ["12345678Z", "12.345.678-z", "12345678 Z"]),
        ("ES_NIE", ["X1234567L", "x-1234567-l"]),
        ("US_SSN", ["078-05-1123", "078 05 1123"]),
        ("API_KEY", ["sk-ant-api03-" + "aB3" * 12]),
        ("API_KEY", ["AKIAIOSFODNN7EXAMPLE"]),
        ("JWT", ["eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJlLXNpZ25hdHVyZQ"]),
        ("PRIVATE_KEY", ["-----BEGIN RSA PRIVATE KEY-----\nMIIEow\nIBAAKC\n-----END RSA PRIVATE KEY-----"]),
    ],
)
def test_each_spelling_of_a_value_gets_one_pseudonym(label, spellings):
    (masked,) = {mask(f"See {each}, then go.") for each in spellings}

    assert PSEUDONYM.sub(r"\1", masked) == f"See {label}, then go."


@pytest.mark.parametrize(
    "text",
    ["Authorization: Bearer {}", "postgres://app:{}@db/shop", "password={}", '{{"api_key": "{}"}}', "?token={}&page=2"],
)
def test_credentials_are_known_by_their_place(text):
    assert PSEUDONYM.sub("X", mask(text.format("hunter2hunter2hunter2"))) == text.format("X")


@pytest.mark.parametrize(
    "text",
    [
        "order 1234567890123456",
        "order 4111111111111112",
        "at 1735142400000 or 2026-12-25T10:00:00",
        "550e8400-e29b-41d4-a716-446655440000",
        "v1.2.3.4, version 10.0.19041.1, pkg@1.2.3 and icon@2x.png",
        "ES9121000418450200051333 and 12345678A",
        '{"max_tokens": 5, "auth_types": ["basic"], "input_tokens": 123456789}',
        "std::vector at 10:45:30",
    ],
)
def test_what_only_looks_personal_stays_readable(text):
    assert mask(text) == text


def test_json_in_a_string_stays_valid_with_keys_and_numbers_masked():
    inner = json.dumps({"ana@example.com": 4111111111111111, "note": "a\nluis@example.com"})
    masked = json.loads(mask(inner))

    assert PSEUDONYM.sub(r"\1", json.dumps(masked)) == '{"EMAIL": "CARD", "note": "a\\nEMAIL"}'
    assert PSEUDONYM.findall(json.loads(mask(json.dumps({"body": inner})))["body"]) == ["EMAIL", "CARD", "EMAIL"]


def test_each_option_adds_to_the_default_rules():
    masker = Masker(
        regions=["ES"],
        numbers=["pl.pesel"],
        patterns={"customer": r"C-\d{6}"},
        keys=["date_of_birth"],
        function=lambda text: text.replace("Ana", "PERSON"),
    )
    text = 'Ana, 612 34 56 78, 44051401458, C-123456, "dateOfBirth": "1980-01-02", ana@example.com'

    expected = 'PERSON, PHONE, PL_PESEL, CUSTOMER, "dateOfBirth": "SECRET", EMAIL'
    assert PSEUDONYM.sub(r"\1", masker(text)) == expected
    assert PSEUDONYM.findall(mask(text)) == ["BIRTH_DATE", "EMAIL"]


@pytest.mark.parametrize("function", [lambda text: text[999], lambda text: None])
def test_a_masker_that_fails_withholds_the_value(function, caplog):
    assert Masker(function=function)("Ana Ruiz") == "[taskspan withheld: masking failed]"
    assert len(caplog.messages) == 1 and "Ana" not in caplog.text


def test_an_exception_from_a_signal_handler_passes_through_the_function():
    def time_limit(number, frame):
        raise LookupError("time is up")

    earlier = signal.signal(signal.SIGUSR1, time_limit)
    try:
        with pytest.raises(LookupError, match="time is up"):
            Masker(function=lambda text: signal.raise_signal(signal.SIGUSR1))("Ana Ruiz")
    finally:
        signal.signal(signal.SIGUSR1, earlier)


@pytest.mark.parametrize(
    "options", [{"regions": ["Spain"]}, {"numbers": ["pl.nothing"]}, {"patterns": {"A": "("}}, {"function": "upper"}]
)
def test_a_wrong_option_raises(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Masker(**options)


def test_pseudonyms_agree_across_processes_only_with_a_shared_key(monkeypatch):
    def elsewhere():
        script = "import taskspan; print(taskspan.mask('ana@example.com'), end='')"
        return processes.python(script).stdout

    assert elsewhere() != mask("ana@example.com") != mask("luis@example.com")
    monkeypatch.setenv("TASKSPAN_MASK_KEY", "fleet")
    assert elsewhere() == mask("ana@example.com")


def test_recall_on_the_labelled_set_is_what_the_docs_say():
    counts, _ = recall.measure()

    for kind in ("EMAIL", "CREDIT_CARD", "IBAN", "IP_ADDRESS"):
        assert counts[kind][0] / counts[kind][1] >= 0.99
    table = (ROOT / "docs" / "explanation/masking.md").read_text()
    for kind in ("EMAIL", "CREDIT_CARD", "IBAN", "IP_ADDRESS", "ES_DNI", "ES_NIE", "US_SSN", "PHONE"):
        assert "| `{}` | {} of {} | {} of {} |".format(kind, *counts[kind]) in table
    assert recall.measure(Masker(regions=recall.REGIONS))[0]["PHONE"][:2] == (25, 25)


@pytest.mark.slow
def test_the_figures_for_support_conversations_are_what_the_docs_say(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = runpy.run_path(ROOT / "benchmarks" / "conversations.py")
    counts = benchmark["measure"](benchmark["read"](data_path("conversations/airline.jsonl")))

    page = (ROOT / "docs" / "explanation/masking.md").read_text()
    assert f"| {counts['surnames left']} of {counts['surnames']} |" in page
    assert f"| {counts['surnames left in lower case']} |" in page
    assert f"| {counts['names masked that no record has']} of {counts['names masked']} |" in page
