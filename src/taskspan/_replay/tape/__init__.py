"""The stored format of a tape."""
