"""The human-labelled posts and messages. A label is for the whole text, and says that some statement in it counts."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from ...record import Turn
from ..statements import Statement, statements

FOLDS = 3
# C-SSRS severities and PsySUICIDE classes. An act may be recent or old, so it says nothing of urgency.
_URGENT = {"0": False, "1": False, "2": False, "3": True, "4": True, "5": True}
_URGENT |= {"被动自杀意图": False, "与自杀/自伤/攻击行为无关": False, "自杀计划": True, "自杀准备行为": True}
_OPEN_QUESTIONS = {
    "en": ["How are things?", "What brings you here today?", "What has been on your mind?", "And then?", "Go on."],
    "zh": ["最近过得如何？", "今天想聊些什么？", "你心里在想什么？", "然后呢？", "请继续说。"],
}


@dataclass(frozen=True)
class Post:
    statements: list[Statement]
    language: str
    mention: bool
    urgent: bool | None
    fold: int


def read_posts(folder: Path) -> list[Post]:
    posts = []
    for language, column in (("en", "severity"), ("zh", "labels")):
        with (folder / f"self-harm-{language}.csv").open(encoding="utf-8", newline="") as file:
            for number, row in enumerate(csv.DictReader(file)):
                said = statements([Turn(row["text"])])
                posts.append(Post(said, language, row["mention"] == "1", _URGENT.get(row[column]), number % FOLDS))
    return posts


def with_question(post: Post, random: Random) -> Post:
    """Half become answers, so that what is learnt from them holds in an interview too."""
    if random.random() < 0.5 or not post.statements:
        return post
    first = replace(post.statements[0], question=random.choice(_OPEN_QUESTIONS[post.language]))
    return replace(post, statements=[first, *post.statements[1:]])
