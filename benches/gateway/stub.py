"""`stub.py PORT`: a Messages provider that costs little. A request's prompt names its workload."""

import asyncio
import json
import sys

DELTAS = 200
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "stop_sequence": None}


def chunk(kind: str, **fields: object) -> bytes:
    event = f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


WHOLE = json.dumps(
    {
        **MESSAGE,
        "content": [{"type": "text", "text": " word0 word1 word2"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 9, "output_tokens": 3},
    }
).encode()
SMALL = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(WHOLE), WHOLE)
OPENING = {**MESSAGE, "content": [], "stop_reason": None, "usage": {"input_tokens": 9, "output_tokens": 1}}
START = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    + chunk("message_start", message=OPENING)
    + chunk("content_block_start", index=0, content_block={"type": "text", "text": ""})
)
# The deltas differ, because LiteLLM ends a stream that repeats itself.
WORDS = [chunk("content_block_delta", index=0, delta={"type": "text_delta", "text": f" word{n}"}) for n in range(DELTAS)]
END = (
    chunk("content_block_stop", index=0)
    + chunk("message_delta", delta={"stop_reason": "end_turn", "stop_sequence": None}, usage={"output_tokens": DELTAS})
    + chunk("message_stop")
    + b"0\r\n\r\n"
)
BURST = b"".join([START, *WORDS, END])
SMALL_STREAM = b"".join([START, *WORDS[:3], END])


async def read_body(reader: asyncio.StreamReader) -> bytes:
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    if b"content-length:" in head:
        return await reader.readexactly(int(head.split(b"content-length:")[1].split(b"\r")[0]))
    body = b""
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    return body


async def stream(words: list[bytes], seconds_apart: float, writer: asyncio.StreamWriter) -> None:
    writer.write(START)
    for word in words:
        writer.write(word)
        await asyncio.sleep(seconds_apart)
    writer.write(END)


async def answer(body: bytes, writer: asyncio.StreamWriter) -> None:
    if b"paced" in body:
        await stream(WORDS, 0.002, writer)
    elif b"slow" in body:
        await stream(WORDS[:50], 0.02, writer)
    elif b"burst" in body:
        writer.write(BURST)
    elif b"endless" in body:
        writer.write(b"".join([START, *WORDS]))
    else:
        writer.write(SMALL_STREAM if json.loads(body).get("stream") else SMALL)


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while body := await read_body(reader):
            await answer(body, writer)
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    writer.close()


async def main(port: int) -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
