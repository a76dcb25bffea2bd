"""Masking and size caps: what a value goes through before it reaches a span.

Any value of the application's comes in, such as messages, tool arguments or an exception's text. A string of bounded
size goes out, with a keyed pseudonym such as `<EMAIL:3f9a1c>` in place of each personal value or credential.

Read `encoder.py` first. It takes a value through three steps:

1. Copy. `snapshot.py` makes JSON data in bounded time, and `objects.py` reads objects without running their code.
2. Mask. `parts.py` gives messages the shapes of the GenAI conventions, and `data_masker.py` walks the data in them.
   `text_masker.py` replaces what the `rules` package finds in each string. `long_text.py` reads only the ends of a
   very long string, and `blobs.py` takes out base64.
3. Cap. `caps.py` cuts the result to the size limit, and keeps JSON valid.

`choices.py` has the content mode that an agent was given, and `withheld.py` keeps one tool's values out of the rest.

`masker.py` has the public `Masker` and `mask`. `marks.py` defines what stands for content that was cut, withheld or
masked, which readers of traces use too. `plain.py` makes whole copies for uses that have no size limit.
"""
