"""The rules that find personal data and credentials in text.

A text comes in, and a list of `Hit`s goes out: where each value stands, its label, and its canonical spelling. No rule
changes the text. `text_masker.py`, in the package above, replaces the hits.

Read `text.py` first, for the *view* and the *shape* of a text that most rules take. Then read `scanner.py`, which
decides which rules to run. The rules know a value in one of three ways:

- By its form or its checksum: `credentials.py`, `network.py`, `numbers.py` and `phones.py`.
- By the key or column that it stands under: `key_values.py`, `tables.py`, `people.py` and `error_messages.py`.
  `key_words.py` and `key_names.py` give a key its *kind*, such as `SECRET` or `NAME`, and `personal.py` checks that a
  value can be of that kind.
- By having been named before: `sensitive.py` finds the values that the application listed, and `learned.py` those that
  a key gave away earlier in the task.

This code runs inside traced calls, so a cheap test comes before each costly pattern.
"""
