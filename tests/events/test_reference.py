import runpy
from pathlib import Path


def test_the_reference_of_events_matches_the_structs():
    script = runpy.run_path(str(Path(__file__).parents[2] / ".ci" / "event_reference.py"))
    assert script["PAGE"].read_text() == script["page"](), "Run: python .ci/event_reference.py"
