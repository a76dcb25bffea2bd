"""The FastAPI example with a tool that uses each instrumented library. `SET_UP` holds its line of set-up, if any."""

import contextlib
import logging
import os
import sqlite3
import urllib.request

import fastapi_service
import httpx
import requests
import urllib3
from fastapi_service import app

import taskspan

exec(os.environ["SET_UP"])


def find_order(order_id):
    url = os.environ["WAREHOUSE_URL"]
    requests.get(f"{url}/requests")
    httpx.get(f"{url}/httpx")
    urllib3.request("GET", f"{url}/urllib3")
    urllib.request.urlopen(f"{url}/urllib").close()
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.cursor().execute("SELECT 1")
    logging.getLogger("shop").warning("Found the order")
    return {"order_id": order_id}


fastapi_service.find_order = find_order


@app.post("/flush")
def flush():
    return taskspan.flush(30)
