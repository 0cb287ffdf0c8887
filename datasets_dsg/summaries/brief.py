"""Summaries that code writes from the findings, where no model is able to. They quote, and infer nothing."""

import json
from collections.abc import Sequence

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.scales import ITEMS

from ..finding import Finding, Findings, Place
from ..findings.statements import without_lead_in
from ..languages.identify import prompt_language
from ..languages.wording import wording
from ..record import Interview
from ..summary import Sentence, SentenceKind, Sentences
from .support import split_sentences
from .topics import earlier_places, item_places

QUOTED_CHARACTERS = 240


def write_brief(interview: Interview, findings: Findings) -> Sentences:
    language = prompt_language(interview.texts)
    words, symptoms = wording(language, "brief"), wording(language)["symptoms"]
    places = item_places(findings)

    def sentence(key: str, found: Sequence[Finding], kind: SentenceKind = "") -> list[Sentence]:
        if not found:
            return []
        items = words["comma"].join(dict.fromkeys(symptoms[own.item] for own in found))
        text = words[key].format(items=items, quotation=quotation(interview, found[0]))
        return [Sentence(text, sorted({own.turn for own in found}), "supported", kind)]

    by_status = {
        status: [own[0] for own in places.values() if _status(own[0]) == status]
        for status in ("reported", "unclear", "denied")
    }
    reported, unclear, denied = (sentence(status, found) for status, found in by_status.items())
    past = sentence("past", [own for item in ITEMS for own in findings.earlier(item)[:1]], "past")
    note = [own for found in places.values() for own in sentence(f"{_status(found[0])}_item", found[:1])]
    note += [own for found in earlier_places(findings) for own in sentence("past_item", [found], "past")]
    stages = (reported + unclear or denied, denied + reported + past, reported + past + denied, note)
    nothing = [Sentence(words["nothing"], [], "supported")]
    return {name: stage or past or unclear or nothing for name, stage in zip(SUMMARY_COLUMNS, stages, strict=True)}


def quote_self_harm(interview: Interview, findings: Findings) -> list[Sentence]:
    """A small model's paraphrase can play such words down, and its check can hide them."""
    template = wording(prompt_language(interview.texts), "brief")["self_harm"]
    return [
        Sentence(template.format(quotation=quotation(interview, own)), [own.turn], "supported")
        for own in item_places(findings).get("self_harm", [])
        if own.level != "none"
    ]


def quote_answer(interview: Interview, place: Place, shows_questions: bool) -> Sentence:
    """A short turn is quoted whole and with its question, since "Yeah, fine" may go on to the opposite."""
    words, turn = wording(prompt_language(interview.texts), "brief"), interview.turns[place.turn - 1]
    if len(turn.text) <= QUOTED_CHARACTERS:
        place = Place(place.turn, 0, len(turn.text))
    question = " ".join(without_lead_in(turn.question).split()) if shows_questions and not place.start else ""
    question = question if len(question) <= QUOTED_CHARACTERS else f"…{question[-QUOTED_CHARACTERS:]}"
    text = words["answers" if question else "says"].format(question=question, quotation=quotation(interview, place))
    return Sentence(text, [place.turn], "supported")


def quotation(interview: Interview, place: Place) -> str:
    said = " ".join(interview.words_at(place).split())
    return said if len(said) <= QUOTED_CHARACTERS else f"{said[:QUOTED_CHARACTERS]}…"


def _status(finding: Finding) -> str:
    return "unclear" if finding.level == "possible" else finding.status


def shown(interview: Interview, positive: bool) -> tuple[dict[str, list[Sentence]], bool]:
    """What a report shows for each stage, given the screening outcome, and whether code wrote it."""
    summaries = interview.summaries
    if summaries and summaries.sentences:
        sentences, by_code = summaries.sentences, summaries.by_code
    elif summaries and any(summaries.texts.values()) and json.loads(summaries.summarized_by)["ratings"] == "JSON reply":
        # The first release's prompts ask for no citations. A server's summaries are still worth reading.
        said = " ".join(interview.texts)
        sentences = {
            name: [Sentence(own, []) for own in split_sentences(text or "", said)]
            for name, text in summaries.texts.items()
        }
        by_code = False
    elif interview.findings:
        sentences, by_code = write_brief(interview, interview.findings), True
    else:
        return {}, False
    screening, negative_severity, positive_severity, note = (sentences.get(name, []) for name in SUMMARY_COLUMNS)
    severity = positive_severity if positive else negative_severity
    return {"screening": screening, "severity": severity, "note": note}, by_code
