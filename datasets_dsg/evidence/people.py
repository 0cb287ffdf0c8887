"""Tells what a participant says of themselves from what they say of others."""

import re

_ROLE = (
    r"(?:m[ou]m|mother|dad|father|parent|sister|brother|son|daughter|wife|husband|partner|\w*friend|\w*mate|colleague"
    r"|co-?worker|boss|neighbou?r|aunt|uncle|cousin|niece|nephew|gran\w*|nan|kid|child|baby|dog|cat)s?"
)
_CHINESE_ROLE = (
    "(?:[爸妈哥姐弟妹爷奶姑舅姨]|父|母|老[公婆伴]|爱人|丈夫|妻子|儿子|女儿|孩子|[男女]?朋友|同[事学]|室友|邻居|外[公婆]"
    "|表[哥姐弟妹]|小[姨叔姑舅]|婆婆|公公|闺蜜)"
)
_SOMEONE_ELSE = re.compile(
    rf"\b(?:s?he|(?:my|our) (?:\w+ ){{0,2}}?{_ROLE})\b|[他她]|我的?(?:们家?)?(?:有?一?个)?{_CHINESE_ROLE}",
    re.IGNORECASE,
)
_ANY_ROLE = re.compile(rf"\b(?:{_ROLE}|family|children|relatives?)\b|{_CHINESE_ROLE}|家人", re.IGNORECASE)
_ONESELF = re.compile(r"\b(?:I|me|myself)\b|我|自己", re.IGNORECASE)
_JOINT = re.compile(r"(?<=[,;，；])|(?= (?:and|but|so|because) )")


def is_about_someone_else(text: str) -> bool:
    return bool(_SOMEONE_ELSE.search(text)) and not _ONESELF.search(_SOMEONE_ELSE.sub("", text))


def names_someone_else(text: str) -> bool:
    """For text about the participant, in which "she" or "they" is the participant."""
    return bool(_ANY_ROLE.search(text))


def own_part(text: str) -> str:
    """Without the clauses about others. A clause that names nobody goes on about whoever was named last."""
    kept, is_own = [], True
    for clause in _JOINT.split(text):
        # Chinese leaves out the "my" before a relative.
        spelt_out = re.sub(f"^(?={_CHINESE_ROLE})", "我", clause)
        if _SOMEONE_ELSE.search(spelt_out) or _ONESELF.search(spelt_out):
            is_own = not is_about_someone_else(spelt_out)
        if is_own:
            kept.append(clause)
    return "".join(kept).strip()
