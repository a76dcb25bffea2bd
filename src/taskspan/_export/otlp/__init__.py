"""Delivery over OTLP, through a spool."""
