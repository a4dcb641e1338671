from foundry.harness.agent_output import OMISSION, bounded


def test_masking_can_find_the_place_where_a_text_was_cut():
    assert OMISSION.split(bounded("head" + "." * 5000 + "tail", 8)) == ["head", "tail"]
