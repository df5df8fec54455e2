from benchmarks import indexing, scene


def test_a_crop_from_one_view_finds_its_person_in_the_other(shared, tmp_path):
    figures = scene.measure(shared / "footage" / "pets09", tmp_path)
    assert figures["rank1"] >= 85
    assert figures["linked_idf1"] >= 65
    assert figures["if_absent"]["strong"] <= 10


def test_a_busy_street_is_tracked_as_well_as_documented(shared, tmp_path):
    from score import read_rows, score

    video = shared / "footage" / "adl-rundle-6" / "street.mp4"
    indexing.ours(video, tmp_path / "tracks.txt")
    truth = read_rows(video.with_suffix(".tracks.txt"))
    figures = score([(truth, read_rows(tmp_path / "tracks.txt"))])
    # Int8 arithmetic differs between processors, and one swapped track moves these by points.
    assert figures["hota"] >= 44
    assert figures["idf1"] >= 59
