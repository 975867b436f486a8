"""Check definitions and results against the request types of a provider's own SDK.

Usage: providers.py openai|anthropic|gemini FILE, where FILE is {"tools": […], "results": […]}
"""

import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from anthropic.types import ToolParam, ToolResultBlockParam
from google.genai.types import FunctionDeclaration, Part
from jsonschema import Draft202012Validator
from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionToolMessageParam
from pydantic import TypeAdapter

TYPES: dict[str, tuple[Any, Any]] = {
    "openai": (ChatCompletionFunctionToolParam, ChatCompletionToolMessageParam),
    "anthropic": (ToolParam, ToolResultBlockParam),
    "gemini": (FunctionDeclaration, Part),
}


def settled(value: object) -> object:
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: settled(item) for key, item in value.items()}
    if isinstance(value, list | Iterator):
        return [settled(item) for item in value]
    return value


def check(adapter: TypeAdapter[Any], value: object) -> None:
    # Gemini's types refuse an unknown member, and the others drop it.
    checked = adapter.validate_python(value)
    if isinstance(checked, dict) and settled(checked) != value:
        raise ValueError(f"the SDK does not know all of {value}")


def check_tool(adapter: TypeAdapter[Any], tool: dict[str, Any]) -> None:
    check(adapter, tool)
    function = tool.get("function", tool)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", function["name"]):
        raise ValueError(f"{function['name']} is no valid name")
    # The types leave a JSON Schema unchecked.
    for member in ("parameters", "input_schema", "parametersJsonSchema"):
        if schema := function.get(member):
            Draft202012Validator.check_schema(schema)
            if schema["type"] != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
                raise ValueError(f"{function['name']} has no plain object at the top")


# Gemini's SDK only warns of a `type` that it does not know.
warnings.simplefilter("error", UserWarning)
tool_type, result_type = map(TypeAdapter, TYPES[sys.argv[1]])
given = json.loads(Path(sys.argv[2]).read_text(encoding="utf-8"))
for each in given["tools"]:
    check_tool(tool_type, each)
for each in given["results"]:
    check(result_type, each)
