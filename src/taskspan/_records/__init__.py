"""Agents, model calls and tool calls as plain values."""
