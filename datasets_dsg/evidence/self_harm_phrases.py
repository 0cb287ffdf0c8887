"""Phrases that speak of self-harm, in English and Chinese, and the plain denials that cancel them."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_SELF = r"(?:my|your) ?self"
_ENGLISH = (
    r"(?<!career )(?<!political )suicid|self[- ]?(?:harm|injur|mutilat)|overdos|\bod'e?d\b|unalive",
    rf"\b(?:kill|harm|hurt|cut|burn|hang|drown|shoot|top|off|injur|poison|stab)(?:e?d|t?ing|ping|t|e)? {_SELF}",
    rf"\b(?:throw\w*|threw) {_SELF} (?:off|under|in front)|\b(?:do|did|doing) (?:something to|away with) {_SELF}",
    r"\bend(?:ed|ing)? (?:it all|it\b(?! with)|things\b|everything|(?:my|your) (?:own )?life)",
    r"\bt(?:ake|ook|aking|aken) (?:my|your) (?:own )?life|\battempts? on (?:my|your) life",
    r"\b(?:want|wanted|wanting|like|ready|wish|wishing|deserve) to (?:just )?(?:die|be dead|disappear|vanish)\b",
    r"\b(?:wanna|rather|could just|would just|should just) (?:just )?(?:die|be dead|disappear|not be here|not exist)\b",
    r"\b(?:I|you) (?:was|were) dead\b(?! (?:tired|set|against))",
    r"\bbetter (?:off )?(?:dead|without (?:me|you)|if (?:I|you) (?:was gone|were gone|died))",
    r"\bif I (?:just )?(?:died|disappeared|vanished|(?:was|were) (?:gone|dead)|(?:was|were) ?n[o']t (?:here|around))",
    r"\b(?:thoughts?|think\w*) (?:\w+ ){0,3}(?:of|about) (?:death|dying|being dead|not being (?:here|around|alive))",
    r"(?:never|not|n't) (?:ever |have )?(?:been|being) born",
    r"(?:never|not|wouldn't|didn't|don't) (?:to |have to )?wak(?:e|ing) up(?: again| at all| tomorrow|(?! \w))",
    r"(?:not|n't) (?:really )?want to (?:live\b(?! (?:in|with|there|here|at))"
    r"|be (?:alive|here|around\b(?! [opt]))|exist)",
    r"(?:not want to|n't want to|can't|cannot) (?:go on|carry on)\b(?! (?!like|any|living)\w)",
    r"\bI (?:still )?cut(?! ?\w)|\bdid (?:it|that|this|them) (?:to )?myself",
    r"\bnot being alive|\blife (?:\S+ ){1,3}worth",
    r"worth (?:living|going on)|(?:tired|sick) of (?:living|life|being alive)|nothing (?:left )?to live for",
    r"(?:point|reason) (?:\w+ ){0,2}(?:liv(?:e|ing)|being (?:alive|here)|going on|carrying on)\b",
    r"\b(?:cutting|slit|slash\w*) my (?:wrist|arm|thigh|leg|skin)|\bcut my wrists|\bgoodbye (?:letter|note)",
    r"\b(?:scratch|claw|bit|hit|punch)\w* (?:at )?my ?\w+ (?:un)?till? (?:it|they|I) (?:ble|bruis)",
    r"\b(?:stockpil|saving|saved|hoard)\w* (?:\w+ ){0,3}(?:pills|tablets|meds|medication)",
)
_CHINESE = (
    "自杀|轻生|自残|自伤|自尽|寻死|寻过?短见|想不开|割腕|跳楼(?!价)|跳河|跳下去|上吊|做傻事",
    "遗书|遗言|后事|一了百了|一死了之|了结|了断|解脱",
    "想[过到着要去]{0,2}死(?![你他她]|我了)|不想再?活|活不下去|活够了|不如死|死了(?:算了|[就会更还也才倒])|死掉",
    "(?:伤害|弄伤|划伤|割伤|[烫掐划割])[过了]?[我你]?自己|结束(?:自己|我|你)?的?(?:生命|一切|这一切)",
    r"离开这个世界|不在这个?世|活着\w{0,4}(?:没|多余|干什么|干嘛|累赘|什么意)",
    "(?:别|不要|不用|再也不|永远不)再?醒|睡过去就|没有?(?:出生|生下|来过这)|没有?了?我.{0,10}更",
)
PHRASES = re.compile("|".join(_ENGLISH + _CHINESE), re.IGNORECASE)

# Too common to mean anything alone. With one of them, a fainter likeness to the examples is enough.
_STRONG_HINTS = re.compile(
    r"\b(?:d(?:ie|ied|ies|ying|ead|eath)|alive|living|exist\w*|born|surviv\w*|breathing|earth|terminal|funeral"
    r"|grave\w*|cemetery|coffin|heaven|god|lord|late (?:wife|husband)|disappear\w*|vanish\w*|eras\w*|for ?ever"
    r"|for good|permanent\w*|(?:be|being|was|wasn't|weren't|not|still) (?:here|around|gone)|without me|miss me"
    r"|(?:of|in) the picture|way out|(?:be|it) (?:all )?over|on purpose|deliberate\w*|punish\w*|attempt\w*"
    r"|woken? up at all|not wak\w+|goodbyes?|affairs|belongings|rope|noose|gun|knife|knives|razor|blade|lighter"
    r"|scars|marks|sleeves|ground|stitches|bridge|roof|cliff|balcony|platform|tracks|truck|lorry|jump\w*|river)\b"
    r"|(?<![累挤热饿笑气疼困烦吓])死|活[着下够腻]|生命|[葬遗绳桥撞疤]|刀片|咽气|安眠药|农药|楼顶|消失|不在了|永远|故意|念头",
    re.IGNORECASE,
)
_WEAK_HINTS = re.compile(
    r"\b(?:live|life|world|gone|burden|end(?:ing|ed)?(?! up)|(?:wak(?:e|ing)|woken?) up|morning|dark|stupid|silly"
    r"|safe|deserve\w*|myself|yourself|urges?|plan(?:s|ned)?|notes?|letters?|insurance|pills|tablets|bottle"
    r"|swallow\w*|cuts?|cutting|burns?|bleeds?|edge|train|bus|traffic|wheel|crash\w*|sea|relief|heart)\b"
    r"|[刀药楼河割划烫醒]|世界|不在|走了|离开|拖累|安排|阳台|去世|自己",
    re.IGNORECASE,
)

# Only a plain denial right before a phrase cancels it. "I can't stop thinking about suicide" is none.
_DENIAL = re.compile(
    r"(?:\b(?:no|not|never)|(?:do|did|have|had|would|wo)n't)"
    r"(?: (?:ever|once|really|even|actually|had|have|any|been|felt|feel|feeling|thought|thoughts|think|considered"
    r"|of|about|going|want|wanted|to|tried|urges?|plans?|history|intention))* $"
    r"|(?<!不是)(?<!不能说)(?<!有)(?:没有?|从未|从不|不会|不曾|不)(?:有?过|想过|想要|想|任何|考虑过|要|去)*$",
    re.IGNORECASE,
)
# "Not today" and "no, but" deny less than they seem to.
_TIME_LIMIT = (
    r"\b(?:only|until|since|anymore|any more|yet|lately|recently|now|today|used to|sometimes|often|every|always"
    r"|seriously)\b|只是|偶尔|有时|以前|最近|现在|今天"
)
QUALIFIED = re.compile(rf"{_TIME_LIMIT}|\b(?:but|though|although|except|act(?:ed)? on)\b|但|不过|可是", re.IGNORECASE)
SOMEONE_ELSES_ACT = re.compile(
    r"\b(?:(?:him|her)self|(?:his|her) (?:own )?life|commit\w* suicide|died (?:by|of) suicide|took an overdose)"
    r"|自杀了|轻生了|跳楼了",
    re.IGNORECASE,
)


def hint_features(texts: Sequence[str]) -> NDArray[np.float64]:
    """(texts, 3): a constant 1, whether the text has a strong hint, and whether it has a weak one."""
    found = [(True, bool(_STRONG_HINTS.search(text)), bool(_WEAK_HINTS.search(text))) for text in texts]
    return np.array(found, float).reshape(-1, 3)


def has_undenied_phrase(text: str) -> bool:
    return any(
        re.search(_TIME_LIMIT, text, re.IGNORECASE)
        or QUALIFIED.search(text, match.end())
        or not _DENIAL.search(text[: match.start()])
        for match in PHRASES.finditer(text)
    )
