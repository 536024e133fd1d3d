"""Counts and lists in messages."""

from everselect.wording import counted, listing, named


def test_a_count_takes_its_plural():
    assert [counted(1, "class"), counted(0, "row"), counted(1200, "class")] == ["1 class", "0 rows", "1,200 classes"]


def test_a_long_list_is_cut_short():
    assert (named(range(1002), 2), named("abc", None)) == ("0, 1 and 1,000 more", "a, b, c")


def test_quoted_names_are_harmless_and_keep_both_ends():
    assert listing([-2, "a\x1b"]) == r"-2, 'a\x1b'"
    shown = listing(["first" + "-" * 10_000 + "last"])
    assert shown.startswith("'first") and shown.endswith("last'") and len(shown) < 110
