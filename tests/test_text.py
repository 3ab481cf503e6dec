from multiway.text import without_middle


def test_a_long_grid_loses_its_middle_and_says_how_much():
    def row(item):
        return [str(item), "x"]

    assert without_middle(range(4), row, "step", 4) == [row(item) for item in range(4)]
    shown = [row(0), row(1), ["… 5 steps", ""], row(7), row(8)]
    assert without_middle(range(9), row, "step", 4) == shown
