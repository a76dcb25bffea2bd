"""The rules that find personal data and credentials in text.

A text comes in, and a list of `Hit`s goes out: where each value stands, its label, and its canonical spelling. No rule
changes the text. `text_masker.py`, in the package above, replaces the hits.

Read `text.py` first, for the *view* and the *shape* of a text that most rules take. Then read `scanner.py`, which
decides which rules to run. It first has `decoration.py` take out colour codes and line numbers, so no rule knows of
them. The rules know a value in one of three ways:

- By its form or its checksum: `credentials.py`, `network.py`, `numbers.py` and `phones.py`.
- By the key, column or words that it stands under: `key_values.py`, `tables`, `syntax`, `people.py` and
  `introductions.py`. `key_words.py` and `key_names.py` give a key its *kind*, such as `SECRET` or `NAME`. `values.py`
  finds where a value ends, and `personal.py` and `harmless.py` check that it can be of that kind.
- By having been named before: `sensitive.py` finds the values that the application listed, and `learned.py` those that
  a key gave away earlier in the task.

This code runs inside traced calls, so a cheap test comes before each costly pattern.
"""
