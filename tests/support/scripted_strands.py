"""A Strands model that plays back the replies that it is given."""

import json

from strands.models import Model


def use(name, /, call_id="call_1", **args):
    return name, args, call_id


class Scripted(Model):
    """A reply is text, an exception to raise, or a list of `(name, arguments, id)`."""

    def __init__(self, *replies, usage=None, model_id="scripted"):
        self.replies, self.usage, self.config = list(replies), usage, {"model_id": model_id}

    def get_config(self):
        return self.config

    def update_config(self, **config):
        self.config |= config

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, *args, **kwargs):
        reply = self.replies.pop(0) if self.replies else "Done."
        if isinstance(reply, Exception):
            raise reply
        yield {"messageStart": {"role": "assistant"}}
        if isinstance(reply, str):
            yield {"contentBlockDelta": {"delta": {"text": reply}}}
            yield {"contentBlockStop": {}}
        for name, sent, call_id in () if isinstance(reply, str) else reply:
            text = sent if isinstance(sent, str) else json.dumps(sent)
            yield {
                "contentBlockStart": {"start": {"toolUse": {"name": name, "toolUseId": call_id}}}
            }
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": text}}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn" if isinstance(reply, str) else "tool_use"}}
        if self.usage:
            yield {"metadata": {"usage": self.usage, "metrics": {"latencyMs": 1}}}


def results(agent):
    """Return what the model was told of each call."""
    blocks = [block for message in agent.messages for block in message["content"]]
    return [block["toolResult"] for block in blocks if "toolResult" in block]
