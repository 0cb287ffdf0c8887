"""Summaries that code writes from the findings, where no model is able to. They quote, and infer nothing."""

import json
from collections.abc import Sequence

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.scales import ITEMS

from ..finding import Finding, Findings, Place
from ..findings.statements import LONGEST_STATEMENT, shortened
from ..languages.identify import prompt_language
from ..languages.sentences import without_tags
from ..languages.wording import wording
from ..record import Interview
from ..summary import Sentence, SentenceKind, Sentences
from .support import split_sentences
from .topics import PLACES_PER_ITEM, earlier_places, item_places

SHORT_TURN_CHARACTERS = 240


def write_brief(interview: Interview, findings: Findings) -> Sentences:
    language = prompt_language(interview.texts)
    words, symptoms = wording(language, "brief"), wording(language)["symptoms"]
    surest = [places[0] for places in item_places(findings).values() if places[0].level == "none"]

    def sentence(key: str, found: Sequence[Finding], kind: SentenceKind = "") -> list[Sentence]:
        if not found:
            return []
        items = words["comma"].join(dict.fromkeys(symptoms[finding.item] for finding in found))
        text = words[key].format(items=items, quotation=quotation(interview, found[0]))
        return [Sentence(text, sorted({finding.turn for finding in found}), "supported", kind)]

    reported, denied = (
        sentence(status, [finding for finding in surest if finding.status == status])
        for status in ("reported", "denied")
    )
    earlier = [finding for item in ITEMS for finding in findings.earlier(item)[:1] if finding.level == "none"]
    past, harm = sentence("past", earlier, "past"), quote_self_harm(interview, findings)
    note = [line for finding in surest for line in sentence(f"{finding.status}_item", [finding])]
    note += [line for finding in earlier_places(findings) for line in sentence("past_item", [finding], "past")]
    reported = harm[:1] + reported
    stages = (reported or denied, denied + reported + past, reported + past + denied, harm + note)
    nothing = [Sentence(words["not_checked" if findings.foreign_language else "nothing"], [], "supported")]
    return {name: stage or past or nothing for name, stage in zip(SUMMARY_COLUMNS, stages, strict=True)}


def quote_self_harm(interview: Interview, findings: Findings) -> list[Sentence]:
    """Such talk is quoted and never stated: the flag may be wrong, and a paraphrase can play the words down."""
    template = wording(prompt_language(interview.texts), "brief")["self_harm"]
    return [
        Sentence(template.format(quotation=quotation(interview, finding)), [finding.turn], "supported")
        for finding in findings.flagged[:PLACES_PER_ITEM]
    ]


def quote_answer(interview: Interview, place: Place, shows_questions: bool) -> Sentence:
    """A short turn is quoted whole and with its question, since "Yeah, fine" may go on to the opposite."""
    words, turn = wording(prompt_language(interview.texts), "brief"), interview.turns[place.turn - 1]
    if len(turn.text) <= SHORT_TURN_CHARACTERS:
        place = Place(place.turn, 0, len(turn.text))
    question = shortened(without_tags(turn.question), LONGEST_STATEMENT) if shows_questions and not place.start else ""
    text = words["answers" if question else "says"].format(question=question, quotation=quotation(interview, place))
    return Sentence(text, [place.turn], "supported")


def quotation(interview: Interview, place: Place) -> str:
    return without_tags(interview.words_at(place))


def shown(interview: Interview, positive: bool) -> tuple[dict[str, list[Sentence]], bool]:
    """What a report shows for each stage, given the screening outcome, and whether code wrote it."""
    summaries = interview.summaries
    if summaries and summaries.sentences:
        sentences, by_code = summaries.sentences, summaries.by_code
    elif summaries and any(summaries.texts.values()) and json.loads(summaries.summarized_by)["ratings"] == "JSON reply":
        # The first release's prompts ask for no citations. A server's summaries are still worth reading.
        said = " ".join(interview.texts)
        sentences = {
            name: [Sentence(piece, []) for piece in split_sentences(text or "", said)]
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
