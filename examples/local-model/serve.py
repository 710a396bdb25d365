"""OpenAI's own SDK gets a forced tool call through `tierline serve`, past a text-only tier.

usage: serve.py COMMAND...   where COMMAND runs tierline. `run serve` starts the models, and then this.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from openai import OpenAI

FILE = """
[[tier]]
id = "small"
provider = "llama.cpp"
model = "SmolLM2-135M"
base_url = "{TEXT_URL}"
supports_tools = false
can_force_tool = false
window_tokens = 2048
max_output_tokens = 128

[[tier]]
id = "large"
provider = "llama.cpp"
model = "SmolLM2-1.7B"
base_url = "{TOOLS_URL}"
supports_tools = true
can_force_tool = true
window_tokens = 2048
max_output_tokens = 128
temperature = 0.0
"""
QUESTION = "Where is order A-17?"
FUNCTION = {
    "name": "lookup_order",
    "description": "Look up an order by its id.",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
}


def through_chat(client: OpenAI) -> tuple[str, str, str]:
    """The fallbacks, the tool and its arguments. This request passes through to llama.cpp."""
    response = client.chat.completions.with_raw_response.create(
        model="any",
        messages=[{"role": "user", "content": QUESTION}],
        tools=[{"type": "function", "function": FUNCTION}],
        tool_choice={"type": "function", "function": {"name": "lookup_order"}},
    )
    call = response.parse().choices[0].message.tool_calls[0].function
    return response.headers["x-tierline-fallbacks"], call.name, call.arguments


def through_responses(client: OpenAI) -> tuple[str, str, str]:
    """The same, streamed, for a request that is translated."""
    response = client.responses.with_raw_response.create(
        model="any", input=QUESTION, tools=[{"type": "function", **FUNCTION}], tool_choice="required", stream=True
    )
    *_, last = response.parse()
    call = next(item for item in last.response.output if item.type == "function_call")
    return response.headers.get("x-tierline-fallbacks", "named in the stream"), call.name, call.arguments


def main(command: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tierline.toml")
        file.write_text(FILE.format_map(os.environ))
        places = ["--config", str(file), "--store", str(Path(folder, "record.db"))]
        with subprocess.Popen([*command, "serve", "--port", "0", *places], stdout=subprocess.PIPE, text=True) as server:
            try:
                client = OpenAI(base_url=f"{server.stdout.readline().strip()}/v1", api_key="unused")
                for ask in (through_chat, through_responses):
                    fallbacks, tool, arguments = ask(client)
                    print(f"{ask.__name__}: {tool} {json.dumps(json.loads(arguments))} (fallbacks: {fallbacks})")
                    if tool != "lookup_order" or "order_id" not in json.loads(arguments):
                        sys.exit("that is not the call which was demanded")
            finally:
                server.terminate()


if __name__ == "__main__":
    main(sys.argv[1:])
