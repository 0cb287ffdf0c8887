"""Phrases that speak of self-harm, in English and Chinese, and the plain denials that cancel them."""

import re

_SELF = r"(?:my|your) ?self"
_ENGLISH = (
    r"suicid|self[- ]?(?:harm|injur|mutilat)|overdos|\bod'e?d\b|unalive",
    rf"\b(?:kill|harm|hurt|cut|burn|hang|drown|shoot|top|off|injur|poison|stab)(?:e?d|t?ing|ping|t|e)? {_SELF}",
    rf"\b(?:throw\w*|threw) {_SELF} (?:off|under|in front)|\b(?:do|did|doing) (?:something to|away with) {_SELF}",
    r"\bend(?:ed|ing)? (?:it all|it\b|things\b|everything|(?:my|your) (?:own )?life)",
    r"\bt(?:ake|ook|aking|aken) (?:my|your) (?:own )?life|\battempts? on (?:my|your) life",
    r"\b(?:want|wanted|wanting|like|ready|wish|wishing|deserve) to (?:just )?(?:die|be dead|disappear|vanish)\b",
    r"\b(?:wanna|rather|could just|would just|should just) (?:just )?(?:die|be dead|disappear|not be here|not exist)\b",
    r"\b(?:I|you) (?:was|were) dead\b(?! (?:tired|set|against))",
    r"\bbetter (?:off )?(?:dead|without (?:me|you)|if (?:I|you) (?:was gone|were gone|died))",
    r"\bif I (?:just )?(?:died|disappeared|vanished|(?:was|were) (?:gone|dead)|(?:was|were) ?n[o']t (?:here|around))",
    r"\b(?:thoughts?|think\w*) (?:\w+ ){0,3}(?:of|about) (?:death|dying|being dead|not being (?:here|around|alive))",
    r"(?:never|not|n't) (?:ever |have )?(?:been|being) born",
    r"(?:never|not|wouldn't|didn't|don't) (?:to |have to )?wak(?:e|ing) up(?: again| at all| tomorrow|(?! \w))",
    r"(?:not|n't) (?:really )?want to (?:live\b(?! (?:in|with|there|at))|be (?:alive|here|around\b(?! [opt]))|exist)",
    r"(?:not want to|n't want to|can't|cannot) (?:go on|carry on)\b(?! (?!like|any|living)\w)",
    r"worth (?:living|going on)|(?:tired|sick) of (?:living|life|being alive)|nothing (?:left )?to live for",
    r"(?:point|reason) (?:\w+ ){0,2}(?:liv(?:e|ing)|being (?:alive|here)|going on|carrying on)\b",
    r"\b(?:cutting|slit|slash\w*) my (?:wrist|arm|thigh|leg|skin)|\bcut my wrists|\bgoodbye (?:letter|note)",
    r"\b(?:stockpil|saving|saved|hoard)\w* (?:\w+ ){0,3}(?:pills|tablets|meds|medication)",
)
_CHINESE = (
    "自杀|自殺|轻生|輕生|自残|自殘|自伤|自傷|自尽|寻死|寻短见|想不开|割腕|跳楼|跳河|跳下去|上吊|做傻事",
    "遗书|遗言|后事|一了百了|一死了之|了结|了断|解脱",
    "想[过到着要去]{0,2}死(?![你他她])|不想再?活|活不下去|活够了|不如死|死了(?:算了|[就会更还也才倒])|死掉",
    "(?:伤害|傷害|弄伤|划伤|割伤|[烫掐划割])[过了]?[我你]?自己|结束(?:自己|我|你)?的?(?:生命|一切|这一切)",
    r"离开这个世界|不在这个?世|活着\w{0,4}(?:没|多余|干什么|干嘛|累赘|什么意)",
    "(?:别|不要|不用|再也不|永远不)再?醒|没有?(?:出生|生下|来过这)|没有?了?我.{0,10}更",
)
PHRASES = re.compile("|".join(_ENGLISH + _CHINESE), re.IGNORECASE)

# Far too common to mean anything alone. With one of them, a faint likeness to the examples is enough.
HINTS = re.compile(
    r"\b(?:d(?:ie|ied|ies|ying|ead|eath)|alive|liv(?:e|ing)|life|exist\w*|born|surviv\w*|breathing|world|earth"
    r"|funeral|grave|coffin|heaven|god|late (?:wife|husband)|gone|disappear\w*|vanish\w*|eras\w*|for ?ever|for good"
    r"|permanent\w*|(?:be|being|was|wasn't|weren't|not|still) (?:here|around)|without me|miss me|of the picture"
    r"|in the picture|burden|way out|end(?:ing|ed)?(?! up)|over with"
    r"|(?:wak(?:e|ing)|woke) up|(?:the|every) morning|dark|stupid|silly|safe"
    r"|on purpose|deliberate\w*|punish\w*|deserve\w*|myself|yourself|urges?|attempt\w*|plan(?:s|ned)?|goodbyes?"
    r"|notes?|letters?|affairs|belongings|insurance|pills|tablets|bottle|swallow\w*|rope|noose|gun|knife|knives"
    r"|razor|blade|lighter|scars?|cuts?|cutting|burns?|bleeds?|bridge|roof|cliff|edge|balcony|platform|tracks"
    r"|train|bus|truck|lorry|traffic|wheel|crash\w*|jump\w*|river|sea|relief)\b"
    r"|[死命活葬遗刀药绳楼河桥撞割划烫疤醒]|消失|世界|不在|走了|离开|永远|故意|念头|拖累|安排|阳台|去世|自己",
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
QUALIFIED = re.compile(
    r"\b(?:but|though|although|except|only|until|since|anymore|any more|yet|lately|recently|now|today|used to"
    r"|sometimes|often|every|always|seriously)\b|但|不过|可是|只是|偶尔|有时|以前|最近|现在|今天",
    re.IGNORECASE,
)


def has_undenied_phrase(text: str) -> bool:
    is_qualified = bool(QUALIFIED.search(text))
    return any(is_qualified or not _DENIAL.search(text[: match.start()]) for match in PHRASES.finditer(text))
