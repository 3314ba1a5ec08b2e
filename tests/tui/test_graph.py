from hypothesis import given
from hypothesis import strategies as st

from crew.tui.graph import NODE, draw


def test_a_diamond():
    drawn = draw({"end": ("left", "right"), "start": (), "left": ("start",), "right": ("start",)})
    assert [(id, *lines) for id, lines in drawn.items()] == [
        ("start", "*", "│"),
        ("left", "├─*", "│ │"),
        ("right", "* │", "│ │"),
        ("end", "*─╯", ""),
    ]


@given(st.lists(st.lists(st.integers(0, 40)), max_size=40))
def test_any_plan_is_drawn_in_order_and_every_lane_ends(wanted):
    needs = {str(n): [str(need % n) for need in some if n] for n, some in reversed(list(enumerate(wanted)))}
    drawn = draw(needs)
    order = list(drawn)
    assert sorted(order) == sorted(needs)
    assert all(order.index(need) < order.index(id) for id in needs for need in needs[id])
    assert all(lines.row.count(NODE) == 1 for lines in drawn.values())
    assert not order or not drawn[order[-1]].below
