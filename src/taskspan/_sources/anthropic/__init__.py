"""The only package that imports the anthropic SDK or knows its private names."""
