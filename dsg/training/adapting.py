"""`dsg train --from`: the model to begin from, and what the new record keeps of it."""

from dataclasses import replace

from datasets_dsg.folder import Manifest
from datasets_dsg.record import SPLITS
from modeling_dsg import DsgError
from modeling_dsg.scales import get_scale

from ..checkpoint import Checkpoint, TrainingRecord, people_digest
from ..checkpoint.applicability import FEWEST_PEOPLE
from .options import TrainOptions
from .partition import Partition


def load_start(options: TrainOptions, manifest: Manifest, partition: Partition) -> Checkpoint:
    """The model that `--from` names, if these interviews can adapt it and size its interval honestly."""
    name, interviews = str(options.start), partition.interviews
    start = Checkpoint.load(
        name, options.embedder or None, options.revision, options.architecture, options.trust_remote_code
    )
    if start.scale != (scale := get_scale(manifest.scale)):
        raise DsgError(f"{name} estimates {start.scale.title}, but the dataset has {scale.title}. Leave --from out.")
    if start.record.simulated != manifest.simulated:
        real, simulated = (name, "the dataset") if manifest.simulated else ("the dataset", name)
        raise DsgError(f"Simulated and real data are never mixed: {real} is real, and {simulated} is simulated.")
    if (people := len({interview.person for interview in interviews})) < FEWEST_PEOPLE:
        raise DsgError(
            f"Adapting a model needs {FEWEST_PEOPLE} labelled people outside the test split to size its interval "
            f"again, and has {people}. Add people, or use {name} as it is."
        )
    seen = sum(start.role_of(interview) == "trained" for interview in interviews)
    # A model that was downloaded knows its people only a whole split at a time.
    splits = {people_digest([interview for interview in interviews if interview.split == split]) for split in SPLITS}
    if seen or splits & set(start.record.data.people_digests.values()):
        raise DsgError(
            f"{name} was trained on {seen or 'some'} of these interviews, so an interval sized on them would be too "
            "narrow. Adapt it to other people, or leave --from out."
        )
    return start


def with_history(record: TrainingRecord, start: Checkpoint) -> TrainingRecord:
    earlier, population = start.record, record.population
    people_digests = {f"{earlier.data.digest}/{split}": people for split, people in earlier.data.people_digests.items()}
    return replace(
        record,
        adapted_from=start.model.config.weights_digest,
        recipe=earlier.recipe,
        architecture=earlier.architecture,
        features=earlier.features,
        caveat=" ".join(filter(None, dict.fromkeys([earlier.caveat, record.caveat]))),
        data=replace(record.data, people_digests=people_digests | record.data.people_digests),
        population=replace(
            population,
            people=population.people + earlier.population.people,
            interviews=population.interviews + earlier.population.interviews,
        ),
    )
