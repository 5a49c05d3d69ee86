from tscomplete_cli.labels import shorten_labels


def test_long_names_lose_common_prefix_and_suffix():
    names = [f"site/floor 3/room_{number}/temperature" for number in (10, 11)]
    assert shorten_labels(names, 20) == ["...room_10...", "...room_11..."]
    assert shorten_labels(names, 80) == names
    assert shorten_labels(names[:1], 20) == names[:1]
