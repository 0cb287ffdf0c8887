"""The stand-in server's findings: each labelled statement that holds a keyword reports that item."""

import re

KEYWORDS = {
    "sleep": "sleep",
    "tired": "energy",
    "appetite": "appetite",
    "hopeless": "mood",
    "concentrat": "concentration",
}


def reply(body):
    """None for a request that is not the finder's."""
    prompt = body["messages"][-1]["content"]
    if '{"findings": [' not in prompt:
        return None
    statements = re.findall(r"\[([A-Z]\d)\] ([^\[\n]*)", prompt)
    found = [(label, item) for label, text in statements for word, item in KEYWORDS.items() if word in text]
    return {"findings": [{"statement": label, "item": item, "verdict": "reported"} for label, item in found]}
