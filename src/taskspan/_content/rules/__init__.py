"""The rules that find personal data and credentials in text."""
