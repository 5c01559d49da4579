"""A short fault campaign."""

import pytest

from campaign.episode import deal, play, server_of
from campaign.sabotage import SABOTAGES, sabotaged_text


@pytest.mark.threaded
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)], ids=server_of)
def test_an_episode_with_every_fault(tmp_path, seed):
    print(f"Repeat it with: scripts/test --faults {len(deal(seed))} --seed {seed}")
    play(tmp_path, seed, deal(seed))


def test_every_sabotage_fits_the_source():
    assert all(sabotage.wrong in sabotaged_text(sabotage) for sabotage in SABOTAGES)
