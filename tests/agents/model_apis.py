"""One step of a script, as the server-sent events of each model API.

A step holds `text`, or a `tool` with its `arguments`. `name` is unique to the call.
"""

import json

INPUT_TOKENS, OUTPUT_TOKENS = 100, 7


def stream(path, request, step, name):
    """The body of the answer, in the API that `path` belongs to."""
    [api] = [api for ending, api in APIS.items() if path.endswith(ending)]
    tokens = (INPUT_TOKENS, OUTPUT_TOKENS) if step["usage"] else (0, 0)
    for event in api(step, name, request.get("model"), *tokens):
        if "type" in event:
            yield f"event: {event['type']}\n"
        yield f"data: {json.dumps(event)}\n\n"
    if api is _chat:
        yield "data: [DONE]\n\n"


def _chat(step, name, model, sent, received):
    head = {"id": name, "object": "chat.completion.chunk", "created": 1, "model": model}
    if "tool" in step:
        function = {"name": step["tool"], "arguments": json.dumps(step["arguments"])}
        delta = {"tool_calls": [{"index": 0, "id": name, "type": "function", "function": function}]}
    else:
        delta = {"content": step["text"]}
    yield head | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]}
    last = {
        "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if "tool" in step else "stop"}]
    }
    if step["usage"]:
        last["usage"] = {
            "prompt_tokens": sent,
            "completion_tokens": received,
            "total_tokens": sent + received,
        }
    yield head | last


def _anthropic(step, name, model, sent, received):
    if "tool" in step:
        block = {"type": "tool_use", "id": name, "name": step["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["arguments"])}
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": step["text"]}
    message = {"id": f"msg_{name}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {
        "type": "message_start",
        "message": message | {"usage": {"input_tokens": sent, "output_tokens": 0}},
    }
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if "tool" in step else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": received}}
    yield {"type": "message_stop"}


def _responses(step, name, model, sent, received):
    yield {"type": "response.created", "response": {"id": name, "model": model}}
    if "text" in step:
        item = {"type": "message", "id": f"msg_{name}", "role": "assistant", "content": []}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": step["text"]}
        item = item | {"content": [{"type": "output_text", "text": step["text"]}]}
    elif isinstance(step["arguments"], str):
        item = {"type": "custom_tool_call", "call_id": name, "name": step["tool"], "input": step["arguments"]}
    else:
        arguments = json.dumps(step["arguments"])
        item = {"type": "function_call", "call_id": name, "name": step["tool"], "arguments": arguments}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    usage = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    yield {"type": "response.completed", "response": {"id": name, "usage": usage}}


def _gemini(step, _name, model, sent, received):
    if "tool" in step:
        part = {"functionCall": {"name": step["tool"], "args": step["arguments"]}}
    else:
        part = {"text": step["text"]}
    usage = {"promptTokenCount": sent, "candidatesTokenCount": received, "totalTokenCount": sent + received}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}


APIS = {
    "/chat/completions": _chat,
    "/messages": _anthropic,
    "/responses": _responses,
    ":streamGenerateContent": _gemini,
}
