"""Requests and responses of the Messages API as plain values."""
