"""The demo's tools: a made-up shop with one order, and a carrier whose live tracking is down."""

import asyncio
from typing import Any

from taskspan import tool


@tool
async def find_order(order_id: str) -> dict[str, Any]:
    """Look up an order and its parcel number."""
    await asyncio.sleep(0.04)
    return {"order_id": order_id, "status": "shipped", "parcel": "PX-77310", "customer": "buyer@example.com"}


@tool
async def track_parcel(parcel: str) -> str:
    """Ask the carrier where a parcel is now."""
    await asyncio.sleep(0.15)
    raise TimeoutError(f"the carrier did not answer for {parcel}")


@tool
async def parcel_history(parcel: str) -> list[str]:
    """List the scans of a parcel so far."""
    await asyncio.sleep(0.05)
    return ["Monday: left the warehouse", "Wednesday: held at customs until an import fee of 12 EUR is paid"]


@tool
async def read_policy(topic: str) -> str:
    """Read the shop's policy on a topic."""
    await asyncio.sleep(0.03)
    return "An order that is more than 10 days late is refunded on request."
