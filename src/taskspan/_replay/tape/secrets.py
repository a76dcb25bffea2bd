"""What a tape must not hold, although it masks nothing else. Headers are never written at all."""

import re
from typing import Any

NO_ORGANIZATION = "00000000-0000-0000-0000-000000000000"
UUID = re.compile(
    r"""
    [0-9a-f]{8}            # 123e4567
    (?:-[0-9a-f]{4}){3}    # -e89b-12d3-a456
    -[0-9a-f]{12}          # -426614174000
    """,
    re.VERBOSE,
)

_API_KEY = re.compile(r"sk-ant-[\w-]{8,}", re.ASCII)


def without_keys(text: str) -> str:
    """Hide API keys. A replay does this to its own calls too, so that they still match the tape."""
    return _API_KEY.sub("sk-ant-…", text)


def without_tokens(body: dict[str, Any]) -> dict[str, Any]:
    """Return a request without the tokens that it passes on to MCP servers."""
    servers = body.get("mcp_servers")
    if not isinstance(servers, list):
        return body
    cleaned = []
    for server in servers:
        cleaned.append({name: value for name, value in server.items() if name != "authorization_token"})
    return {**body, "mcp_servers": cleaned}
