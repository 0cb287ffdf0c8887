import email
import json
import random
import re
import threading
import time
import uuid

from . import finder_replies
from .server import LoopbackServer


def prompt_of(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def completion(content, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


def turns_in(prompt):
    return [
        (int(number), text) for number, text in re.findall(r"(?m)^\[(\d+)\] (?:Participant: |受访者: )?(.*)", prompt)
    ]


def plausible_reply(body):
    """Depends on the transcript alone: summaries repeat the start of it, and ratings follow one phrase."""
    prompt = prompt_of(body)
    if (findings := finder_replies.reply(body)) is not None:
        return completion(json.dumps(findings))
    if "summary_note" in prompt:
        return completion(json.dumps(_summaries(turns_in(prompt))))
    if "claim's number" in prompt:
        return completion(json.dumps(dict.fromkeys(re.findall(r"(?m)^Claim (\d+):", prompt), True)))
    if "JSON object" in prompt:
        return completion(json.dumps(_ratings(prompt)))
    # The first release's prompts ask for prose.
    said = " ".join(text for _, text in turns_in(prompt)[:3]) or "several things."
    said = f"{said[:160]}{' That is the note.' * ('note' in prompt)}"
    return completion(f"{'The screen was positive. ' * prompt.endswith('positive.')}They said: {said}")


def _summaries(turns):
    said = [{"turns": [number], "kind": "other", "text": f"They said: {text[:160]}"} for number, text in turns[:3]]

    def saying(text):
        return [*said, said[0] | {"text": text}]

    return {
        "summary_screening": said,
        "summary_severity_negative": said,
        "summary_severity_positive": saying("The screen was positive."),
        "summary_note": saying("That is the note."),
    }


def _ratings(prompt):
    reply = {item: {"turns": [], "rating": "not discussed"} for item in re.findall(r"(?m)^([a-z_]+): ", prompt)}
    if cited := [number for number, text in turns_in(prompt) if "sleep" in text][:5]:
        reply["sleep"] = {"turns": cited, "rating": "2"}
    return reply | {"total": min(24, 3 * prompt.count("day"))}


class OpenAIStandIn(LoopbackServer):
    """Chat Completions, Files and Batches. Tests set the attributes below to make it misbehave."""

    def __init__(self, port=0):
        super().__init__(port)
        self.url = f"{self.address}/v1"
        self.reply = plausible_reply
        self.count_tokens = lambda prompt: len(prompt.encode()) // 3
        self.served_model = None
        # Called before and after each call is carried out. A status that it returns replaces the answer.
        self.before = self.after = lambda method, path: None
        self.expire_next = 0
        self.queue_limit = None
        self.hold_jobs = False
        self.calls, self.answered, self.files, self.batches = [], [], {}, []
        # The seconds after which each upload was to expire.
        self.lifetimes = []
        self.received_headers = []
        self.lock = threading.RLock()

    def handle(self, method, path, body, headers):
        self.calls.append((method, path))
        self.received_headers.append(headers)
        if status := self.before(method, path):
            return status, {"error": {"message": "trouble", "code": "trouble"}}
        with self.lock:
            answer = self.route(method, path.split("/")[2:], body, headers)
        return (status, {"error": {"message": "trouble"}}) if (status := self.after(method, path)) else answer

    def complete(self, body):
        self.answered.append(body)
        reply = self.reply(body)
        if isinstance(reply, tuple):
            return reply
        usage = {"prompt_tokens": self.count_tokens(prompt_of(body))}
        return 200, {"model": self.served_model or body["model"], "usage": usage} | reply

    def route(self, method, parts, body, headers):
        match method, parts:
            case "POST", ["chat", "completions"]:
                return self.complete(json.loads(body))
            case "POST", ["files"]:
                form = email.message_from_bytes(f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body)
                upload = next(part for part in form.walk() if part.get_filename())
                fields = {part.get_param("name", header="content-disposition"): part for part in form.walk()}
                self.lifetimes.append(int(fields["expires_after[seconds]"].get_payload()))
                return 200, {"id": self.store(upload.get_filename(), upload.get_payload(decode=True))}
            case "GET", ["files"]:
                return 200, {"data": [{"id": i, "filename": f[0]} for i, f in self.files.items()], "has_more": False}
            case "GET", ["files", name, "content"] if name in self.files:
                return 200, self.files[name][1]
            case "DELETE", ["files", name] if name in self.files:
                del self.files[name]
                return 200, {"id": name, "deleted": True}
            case "POST", ["batches"]:
                return 200, self.create(json.loads(body))
            case "GET", ["batches"]:
                return 200, {"data": self.batches[::-1], "has_more": False}
            case "GET", ["batches", name]:
                batch = next(batch for batch in self.batches if batch["id"] == name)
                if batch["status"] == "in_progress" and not self.hold_jobs:
                    self.run(batch)
                return 200, batch
        return 404, {"error": {"message": "not found"}}

    def store(self, filename, content):
        self.files[name := f"file-{uuid.uuid4().hex}"] = (filename, content)
        return name

    def create(self, request):
        content = self.files[request["input_file_id"]][1]
        lines = [json.loads(line) for line in content.splitlines()]
        tokens = sum(self.count_tokens(prompt_of(line["body"])) for line in lines)
        batch = request | {"id": f"batch-{len(self.batches)}", "created_at": int(time.time()), "status": "in_progress"}
        batch |= {"lines": lines, "tokens": tokens, "bytes": len(content)}
        batch["queued"] = tokens + sum(other["tokens"] for other in self.batches if other["status"] == "in_progress")
        if self.queue_limit and batch["queued"] > self.queue_limit:
            batch |= {"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded"}]}}
        self.batches.append(batch)
        return batch

    def run(self, batch):
        lines = random.Random(0).sample(batch["lines"], len(batch["lines"]))
        reached = len(lines) // 2 if self.expire_next else len(lines)
        batch["status"] = "expired" if self.expire_next else "completed"
        self.expire_next = max(0, self.expire_next - 1)
        results = {"output_file_id": [], "error_file_id": []}
        for line in lines[:reached]:
            status, body = self.complete(line["body"])
            result = {"custom_id": line["custom_id"], "response": {"status_code": status, "body": body}}
            results["output_file_id" if status == 200 else "error_file_id"].append(result)
        for line in lines[reached:]:
            expired = {"custom_id": line["custom_id"], "response": None, "error": {"code": "batch_expired"}}
            results["error_file_id"].append(expired)
        for field, rows in results.items():
            batch[field] = self.store("results.jsonl", "\n".join(map(json.dumps, rows)).encode()) if rows else None
