"""The version history, without a browser."""

import pytest

from chromist import ChromistError, Guides, Hint
from chromist.editor.history import Edit, ProjectStore


def make_project(*xs):
    hints = [{"x": x, "y": 0, "color": "#ff0000"} for x in xs]
    return {"format": "chromist-project", "version": 3, "engine": "kernel", "hints": hints}


def list_hint_xs(store, version_id=None):
    return [hint["x"] for hint in store.load_version(version_id)[0]["hints"]]


@pytest.fixture
def store(tmp_path):
    """A store whose current version has one hint, saved by the writer "a"."""
    store = ProjectStore(tmp_path / "fingerprint")
    store.save_edit(Edit(make_project(1), "", "a", 1))
    return store


@pytest.mark.parametrize(
    ("writer", "sequence", "is_based_on_head", "is_recovered", "expected_outcome", "expected_xs"),
    [
        ("b", 1, True, False, "saved", [2]),
        ("b", 1, True, True, "saved", [2]),
        ("a", 2, False, True, "saved", [2]),  # the acknowledgement of edit 1 was lost
        ("a", 1, False, False, "duplicate", [1]),
        ("b", 1, False, False, "conflict", [2]),
        ("b", 1, False, True, "archived", [1]),
    ],
)
def test_save_outcome(
    store, writer, sequence, is_based_on_head, is_recovered, expected_outcome, expected_xs
):
    base_revision = store.get_revision() if is_based_on_head else "outdated"
    outcome, _ = store.save_edit(
        Edit(make_project(2), base_revision, writer, sequence, is_recovered)
    )
    assert (outcome, list_hint_xs(store)) == (expected_outcome, expected_xs)


@pytest.mark.parametrize("is_recovered", [False, True])
def test_both_sides_of_a_conflict_stay_in_the_history(store, is_recovered):
    store.save_edit(Edit(make_project(2), "outdated", "b", 1, is_recovered))
    assert [list_hint_xs(store, version.id) for version in store.list_versions(9)] == [[2], [1]]


def test_autosave_is_an_ordinary_project(store):
    assert Guides.load(store.project_path).hints == (Hint(1, 0, "red"),)


def test_invalid_project_is_rejected_and_changes_nothing(store):
    with pytest.raises(ChromistError, match="hint 1"):
        store.save_edit(Edit(make_project("x"), store.get_revision()))
    assert list_hint_xs(store) == [1]


def test_versions_share_unchanged_guides(store, tmp_path):
    for count in range(2000, 2020):
        store.save_edit(Edit(make_project(*range(count)), store.get_revision()))
    history_bytes = (tmp_path / "fingerprint/history.sqlite").stat().st_size
    assert history_bytes < 4 * store.project_path.stat().st_size
    assert list_hint_xs(store) == list(range(2019))


def test_versions_are_listed_in_pages(store):
    for x in (2, 3):
        store.save_edit(Edit(make_project(x), store.get_revision()))
    first_page = store.list_versions(2)
    [oldest] = store.list_versions(2, first_page[-1].id)
    assert list_hint_xs(store, oldest.id) == [1]


def test_corrupt_history_is_set_aside_and_rebuilt_from_the_autosave(store, tmp_path):
    (tmp_path / "fingerprint/history.sqlite").write_bytes(b"corrupt" * 1000)
    [warning] = store.repair_files()
    [corrupt_path] = tmp_path.glob("*/corrupt-*")
    assert corrupt_path.name in warning
    assert list_hint_xs(store) == [1]


def test_autosave_changed_by_another_program_becomes_current(store):
    Guides([Hint(7, 0, "red")]).save(store.project_path)
    assert store.repair_files() == []
    assert [list_hint_xs(store, version.id) for version in store.list_versions(9)] == [[7], [1]]


def test_autosave_left_behind_by_a_crash_is_updated(store):
    outdated_text = store.project_path.read_text()
    store.save_edit(Edit(make_project(2), store.get_revision()))
    store.project_path.write_text(outdated_text)
    store.repair_files()
    assert Guides.load(store.project_path).hints == (Hint(2, 0, "red"),)
