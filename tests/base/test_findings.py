"""A finding keeps its code and both wordings, wherever it travels."""

import pickle

from rareratio.base.errors import InputError, held_back, warn
from rareratio.base.findings import Finding, for_command, option


def test_a_users_text_is_never_taken_for_an_option():
    finding = Finding("identifier", "Left out 'categorical= '. Use " + option("categorical") + ".")
    with held_back() as found:
        warn(finding)
        warn(finding)
    (back,) = pickle.loads(pickle.dumps(found))
    assert (back.code, back) == ("identifier", "Left out 'categorical= '. Use categorical=.")
    assert for_command(back) == "Left out 'categorical= '. Use --categorical."


def test_an_error_keeps_both_wordings_on_its_way_from_a_worker():
    error = pickle.loads(pickle.dumps(InputError("Pass " + option("text", "categorical"))))
    assert (str(error), for_command("Here: " + error.text)) == (
        "Pass text=",
        "Here: Pass --categorical",
    )
