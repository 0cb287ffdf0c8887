"""Which people of a dataset a model has seen. A checkpoint holds no ids, so digests must tell."""

from collections.abc import Iterator, Sequence

from datasets_dsg.corpora import BUILDERS
from datasets_dsg.folder import Manifest
from datasets_dsg.record import Interview
from modeling_dsg import DsgError

from ..checkpoint import Checkpoint, SummarizedDataset, TrainingRecord, people_digest
from ..checkpoint.trained_interviews import Role

MOST_NAMED = 5


def is_same_source(record: TrainingRecord, manifest: Manifest) -> bool:
    """Every copy of a published corpus is the same source."""
    if BUILDERS[manifest.corpus].title:
        return record.corpus == manifest.corpus
    return record.data.origin == manifest.origin


def _seen(checkpoint: Checkpoint, dataset: SummarizedDataset) -> Iterator[tuple[Interview, Role | None]]:
    record, manifest = checkpoint.record, dataset.manifest
    # A corpus may hold another's people, transcribed anew.
    shared_ids = set(map(str, BUILDERS[manifest.corpus].shared_ids.get(record.corpus, ())))
    for interview in dataset.interviews:
        yield interview, "trained" if interview.id in shared_ids else checkpoint.role_of(interview)
    # Whole splits are known also to a downloaded model, and after their interviews were redacted or transcribed anew.
    only_calibrates = not checkpoint.model.config.use_blend and not record.cv
    for split in manifest.splits:
        interviews = dataset.in_split(split)
        split_digest = people_digest(interviews)
        for used, used_digest in record.data.people_digests.items():
            if used_digest == split_digest or (used == split and is_same_source(record, manifest)):
                role: Role = "calibrated" if used == "validation" and only_calibrates else "trained"
                yield from ((interview, role) for interview in interviews)


def people_seen(checkpoint: Checkpoint, dataset: SummarizedDataset) -> dict[str, Role]:
    """One interview in training makes all of that person's visits seen."""
    roles: dict[str, Role] = {}
    for interview, role in _seen(checkpoint, dataset):
        if role and roles.get(interview.person) != "trained":
            roles[interview.person] = role
    return roles


def check_not_trained(tested: Sequence[Interview], roles: dict[str, Role], where: str) -> None:
    people = {interview.person for interview in tested if interview.score is not None}
    trained = sorted(person for person in people if roles.get(person) == "trained")
    if trained and len(trained) == len(people):
        raise DsgError(
            f"The model was trained on the people of {where}, so its figures there would mislead. "
            "Test on other people, or cross-validate with --cv 5."
        )
    if trained:
        named = ", ".join(trained[:MOST_NAMED]) + (", ..." if len(trained) > MOST_NAMED else "")
        raise DsgError(
            f"The model was trained on {len(trained)} of the {len(people)} people of {where} ({named}), or on the very "
            "same words under another id, so its figures would mislead. Leave them out with --exclude, when you "
            "prepare or run."
        )
