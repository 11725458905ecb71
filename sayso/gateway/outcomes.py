"""What goes on record for a server's answer to a call."""

from sayso.core.base import part
from sayso.gateway.gate import Gate
from sayso.gateway.messages import Message

MAYBE = "The call may have had its effect."


def record(gate: Gate, request_id: str, answer: Message, *, failed: bool = False) -> None:
    """Report an answer. `failed` says that it is a failure, whatever it says of itself."""
    result = part(answer, "result")
    blocks = result["content"] if isinstance(result.get("content"), list) else []
    texts = [str(block["text"]) for block in blocks if isinstance(block, dict) and "text" in block]
    if "error" in answer:
        gate.report(request_id, error=answer["error"]["message"])
    elif failed or result.get("isError"):
        gate.report(request_id, error="\n".join(texts) or "The tool reported an error.")
    else:
        only_text = texts and len(texts) == len(blocks)
        gate.report(request_id, result="\n".join(texts) if only_text else result)
