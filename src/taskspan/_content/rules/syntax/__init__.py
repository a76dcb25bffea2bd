"""Rules that know one syntax, in which a key stands apart from its value: commands, YAML, XML and error messages."""
