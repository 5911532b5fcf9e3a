from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from falsework_control.rollouts import waves


@settings(derandomize=True, deadline=None)
@given(
    racks=st.lists(st.sampled_from("abcd"), max_size=40),
    canary=st.integers(0, 3),
    size=st.integers(1, 12),
    per_rack=st.none() | st.integers(1, 3),
)
def test_each_item_is_in_one_wave_and_no_wave_is_too_large_or_needlessly_small(
    racks, canary, size, per_rack
):
    cut = waves.cut(
        range(len(racks)), racks.__getitem__, canary=canary, size=size, per_rack=per_rack
    )

    assert sorted(item for wave in cut for item in wave) == list(range(len(racks)))
    left = Counter(racks)
    for number, wave in enumerate(cut):
        room = canary if canary and number == 0 else size
        assert len(wave) == min(room, sum(min(count, per_rack or count) for count in left.values()))
        taken = Counter(racks[item] for item in wave)
        assert max(taken.values()) <= (per_rack or room)
        left -= taken
