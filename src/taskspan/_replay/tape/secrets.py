"""What a tape must not hold, although it masks nothing else. Headers are never written at all."""

import re
from typing import Any

NO_ORGANIZATION = "00000000-0000-0000-0000-000000000000"
UUID = re.compile("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_API_KEY = re.compile(r"sk-ant-[\w-]{8,}", re.ASCII)


def without_keys(text: str) -> str:
    """Done to a replay's calls too, so that they still match."""
    return _API_KEY.sub("sk-ant-…", text)


def without_tokens(body: dict[str, Any]) -> dict[str, Any]:
    """A request without the tokens that it passes on to MCP servers."""
    servers = body.get("mcp_servers")
    if not isinstance(servers, list):
        return body
    return {**body, "mcp_servers": [{k: v for k, v in each.items() if k != "authorization_token"} for each in servers]}
