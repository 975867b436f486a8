"""What the servers on both versions of the SDK share."""

import os
import socket

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def note(name: str) -> str:
    """Read a note."""
    return f"Note {name}"


def greet(name: str) -> str:
    """Greet someone."""
    return f"Hello, {name}"


def agent_of(request: Request | None) -> str:
    """Return the agent's id, from a header on HTTP and from a variable on stdio."""
    return os.environ["AGENT"] if request is None else request.headers["x-agent"]


def serve(app: Starlette) -> None:
    """Serve on a free loopback port, and print the address."""
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
