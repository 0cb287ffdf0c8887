"""The dataset columns that hold `Findings`."""

from datasets import Features, List, Value

_PLACE = {name: Value("int32") for name in ("turn", "start", "end")}
_VERDICT = {name: Value("string") for name in ("item", "status", "time", "level")}
_FINDING = _PLACE | _VERDICT | {"probability": Value("float64")}
FINDING_FEATURES = Features(
    findings=List(_FINDING),
    unchecked=List(_PLACE),
    item_chances=List(Value("float64")),
    found_by=Value("string"),
    aside_flags=List(_FINDING),
    foreign_language=Value("string"),
)
