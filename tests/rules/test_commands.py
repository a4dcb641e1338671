from foundry.events.spec import AgentPhase, Gate
from foundry.events.values import Check, GateResult
from foundry.rules.commands import NOT_FOUND, gate_not_found, verdict


def test_a_gate_without_its_program_is_known_by_its_exit_code_and_not_by_its_words():
    phase = AgentPhase(name="build", agent="builder", gates=(Gate("command_passes", "lint"),))

    def failed(note, exit_code):
        return (GateResult("command_passes", False, (Check("lint", False, note),), exit_code),)

    assert gate_not_found(phase, failed("in any words", NOT_FOUND)) == "in any words"
    assert gate_not_found(phase, failed(verdict("lint", NOT_FOUND), 1)) is None
