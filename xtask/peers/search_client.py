"""Find, describe and call tools through `serve --search`, and print what came of each.

Usage: search_client.py auto|legacy URL STEPS, where STEPS is JSON: [[TOOL, ARGUMENTS], …]
"""

import asyncio
import json
import sys

from mcp import Client


async def main(mode: str, url: str, steps: str) -> None:
    async with Client(url, mode=mode) as client:
        listed = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(tool, arguments) for tool, arguments in json.loads(steps)]
        dumped = [result.model_dump(mode="json", by_alias=True) for result in results]
        print(json.dumps({"listed": listed, "results": dumped}))


asyncio.run(main(*sys.argv[1:]))
