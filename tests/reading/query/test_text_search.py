"""Whether a pseudonym can hide the text that `taskspan find` looks for."""

import pytest

import taskspan


@pytest.mark.parametrize(
    ("number", "label"),
    [
        ("+34 612 345 678", "PHONE"),
        ("4111 1111 1111 1111", "CARD"),
        ("ES91 2100 0418 4502 0005 1332", "IBAN"),
        ("83.44.196.93", "IP"),
        ("123-45-6789", "US_SSN"),
        ("12345678Z", "ES_DNI"),
        ("X1234567L", "ES_NIE"),
    ],
)
def test_a_masked_number_may_hide_digits_but_no_word(cli, trace, number, label):
    def work():
        with taskspan.agent("clerk", brief=f"Look up {number} for me") as run:
            run.result = "done"

    trace(work)

    digits = cli.json("find", "last", "9999")
    assert digits["verdict"] != "never_returned" and digits["masked"] == [label]
    assert cli.json("find", "last", "customs")["verdict"] == "never_returned"
