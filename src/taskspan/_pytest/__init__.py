"""The pytest plugin. Only `plugin` is imported at the start of every pytest run, and it loads no SDK."""
