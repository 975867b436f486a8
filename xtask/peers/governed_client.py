"""Call each tool in turn, answer each form as told, and print what came of it.

Usage: governed_client.py auto|legacy STEPS URL | COMMAND ARG…
STEPS is a JSON list of {"tool", "text", "answer"}.
"""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitRequestParams, ElicitResult


async def main(mode: str, steps: list[dict[str, Any]], target: str, args: list[str]) -> None:
    outcomes: list[dict[str, object]] = []

    async def answer(context: object, params: ElicitRequestParams) -> ElicitResult:
        outcomes[-1]["form"] = params.message
        return ElicitResult(action=steps[len(outcomes) - 1]["answer"])

    server = StdioServerParameters(command=target, args=args) if args else target
    async with Client(server, mode=mode, elicitation_callback=answer) as client:
        for step in steps:
            outcomes.append({})
            try:
                result = await client.call_tool(step["tool"], {"text": step["text"]})
                outcomes[-1]["result"] = result.structured_content
            except MCPError as error:
                outcomes[-1]["error"] = error.error.data
        print(json.dumps({"revision": client.protocol_version, "outcomes": outcomes}))


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2]), sys.argv[3], sys.argv[4:]))
