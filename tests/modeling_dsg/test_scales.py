import pytest

from modeling_dsg import DsgConfig, DsgError
from modeling_dsg.scales import SCALES, get_scale, load_scale
from tests.support.helpers import write

MEAN_SCORE = """
title = "A mean of items"
range = [1, 4]
cutoff = 1.75
decimals = 2

[bands]
well = 1
troubled = 1.75
ill = 3
"""


@pytest.mark.parametrize(
    ("name", "top", "cutoff", "bands"),
    [
        ("phq8", 24, 10, {4: "minimal", 5: "mild", 14: "moderate", 15: "moderately severe", 20: "severe"}),
        ("gad7", 21, 10, {4: "minimal", 9: "mild", 14: "moderate", 15: "severe"}),
        ("hamd17", 52, 8, {7: "none", 8: "mild", 16: "mild", 17: "moderate", 23: "moderate", 24: "severe"}),
        ("madrs", 60, 7, {6: "none", 19: "mild", 34: "moderate", 35: "severe"}),
        ("bdi2", 63, 14, {13: "minimal", 19: "mild", 28: "moderate", 29: "severe"}),
        ("diagnosis", 1, 1, {0.49: "no", 0.5: "yes"}),
    ],
)
def test_the_published_cut_points(name, top, cutoff, bands):
    scale = load_scale(name)
    assert (scale.reference, scale.max_score, scale.is_binary) == (name, top, name == "diagnosis")
    assert scale.is_positive([cutoff - 1, cutoff]).tolist() == [False, True]
    assert {score: scale.band_of(score) for score in bands} == bands


def test_a_users_scale_travels_without_its_file(tmp_path):
    path = write(tmp_path / "distress.toml", MEAN_SCORE)
    scale = load_scale(path)
    path.unlink()
    assert [scale.band_of(score) for score in (1.744, 1.746, 3.2)] == ["well", "troubled", "ill"]
    assert get_scale(scale.reference) == scale and str(tmp_path) not in scale.reference
    DsgConfig(scale_definition=scale.definition).save_pretrained(tmp_path)
    config = DsgConfig.from_pretrained(tmp_path)
    assert (config.scale, config.outcome) == ("distress", scale)


def test_a_stored_name_opens_no_file(tmp_path):
    with pytest.raises(DsgError, match=f"one of: {', '.join(SCALES)}"):
        get_scale(str(write(tmp_path / "distress.toml", MEAN_SCORE)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cutoff = 1.75", "", "needs range"),
        ("cutoff", "cut_off", "no key cut_off"),
        ("cutoff = 1.75", "cutoff = 5", "within the range"),
        ("cutoff = 1.75", 'cutoff = "high"', "must hold numbers"),
        ("decimals = 2", "", "set decimals"),
        ("well = 1", "well = 1.5", "first starts where"),
        ("ill = 3", "ill = 1.5", "from the lowest"),
        ("ill = 3", "ill = 3\n[items]\nfirst = 3", "add up to 3"),
        ("[bands]", "[bands", "not a TOML file"),
        ("title", 'name = "phq9"\ntitle', "differs from the built-in"),
    ],
)
def test_a_mistake_in_a_scale_names_the_file_and_the_cause(old, new, message, tmp_path):
    with pytest.raises(DsgError, match=f"custom.toml.*{message}"):
        load_scale(write(tmp_path / "custom.toml", MEAN_SCORE.replace(old, new)))
