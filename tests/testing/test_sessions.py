import pytest

from foundry.rules import prompt_texts
from foundry.testing.sessions import INTERRUPTED, Session, SessionStore


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("FOUNDRY_SCRATCH", str(tmp_path))


def saved_file(folder):
    (file,) = (folder / "scripted-agent").iterdir()
    return file


def test_a_save_adds_only_what_is_new(tmp_path):
    store, session = SessionStore(tmp_path), Session("one", "/work", {}, prompts=["the brief"])
    before = ""
    for number in range(5):
        session.messages.append({"id": f"message {number}"})
        store.save(session)
        now = saved_file(tmp_path).read_text()
        assert now.startswith(before)
        before = now
    assert (before.count("message 0"), before.count("the brief")) == (1, 1)
    assert SessionStore(tmp_path).load("one") == session


def test_a_session_goes_on_after_a_save_that_was_cut_short(tmp_path):
    store, session = SessionStore(tmp_path), Session("one", "/work", {}, [{"id": "kept"}])
    store.save(session)
    session.messages.append({"id": "lost"})
    store.save(session)
    saved_file(tmp_path).write_text(saved_file(tmp_path).read_text()[:-9])

    store = SessionStore(tmp_path)
    session = store.load("one")
    session.messages.append({"id": "later"})
    store.save(session)

    assert SessionStore(tmp_path).load("one").messages == [{"id": "kept"}, {"id": "later"}]


def test_the_scripted_agent_knows_the_words_of_a_repeated_brief():
    assert prompt_texts.INTERRUPTED.startswith(INTERRUPTED)
