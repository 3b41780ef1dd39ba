import random

import pytest

from omk.ai.messages import BashExecutionMessage, CustomMessage, Text, ToolCall, Usage
from omk.errors import OmkError
from omk.sessions.entries import (
    BranchSummary,
    Compaction,
    ContextEdit,
    CustomEntry,
    Label,
    ModelChange,
    Replacement,
    SessionInfo,
    ThinkingLevelChange,
    UsageEntry,
)
from tests.sessions.build import reply, result, said, stored, talk, user


def test_moving_starts_a_branch_and_keeps_the_other(store):
    tree = store.create()
    _, a, q2, _ = talk(tree, "q", "a", "q2", "a2")
    tree.move(a)
    (q3,) = talk(tree, "q3")
    assert said(tree) == ["q", "a", "q3"]
    assert [entry.id for entry in tree.children(a)] == [q2, q3]
    tree.move(None)
    assert said(tree) == []
    with pytest.raises(OmkError, match="no entry 'nope'"):
        tree.move("nope")


def test_a_move_outlasts_the_process(store):
    tree = store.create()
    ids = talk(tree, "q", "a", "q2", "a2")
    tree.move(ids[1])
    tree.close()
    assert said(store.open(tree.path)) == ["q", "a"]


def test_only_the_last_compaction_counts(store):
    tree = store.create()
    ids = talk(tree, "q1", "a1", "q2", "a2")
    tree.append(Compaction("first", ids[2], 100))
    talk(tree, "q3", "a3")
    assert said(tree) == ["first", "q2", "a2", "q3", "a3"]
    tree.append(Compaction("second", ids[3], 100))
    assert said(tree) == ["second", "a2", "q3", "a3"]
    tree.append(Compaction("third", "not on the branch", 100))
    assert said(tree) == ["third"]


def test_a_context_edit_changes_the_context_on_its_own_branch_only(store):
    tree, call = store.create(), ToolCall("c", "read", {})
    (question,) = talk(tree, "q")
    tree.append_message(reply("", call))
    output = tree.append_message(result(call, "bulky"))
    tree.append(ContextEdit(output.id, None))
    tree.append(ContextEdit(output.id, Replacement("pruned")))
    tree.append(ContextEdit(question, None))
    assert said(tree) == ["", "pruned"]
    assert tree.context()[-1].tool_call_id == "c"
    assert tree.context_entries()[-1][0].message.content == [Text("bulky")]
    assert said(store.read(tree.path)) == ["", "pruned"]
    tree.move(output.id)
    assert said(tree) == ["q", "", "bulky"]


def test_labels_and_names_hold_across_branches_and_can_be_cleared(store):
    tree = store.create()
    q, a = talk(tree, "q", "a")
    for entry in (Label(q, "one"), Label(a, "two"), SessionInfo("  work "), Label(a)):
        tree.append(entry)
    tree.move(q)
    for version in (tree, store.read(tree.path)):
        assert (version.label(q), version.label(a), version.name) == ("one", None, "work")
    tree.append(SessionInfo(""))
    assert tree.name is None


def test_the_model_and_thinking_level_follow_the_branch(store):
    tree = store.create()
    assert (tree.last_model(), tree.last_thinking()) == (None, None)
    tree.append(ModelChange("lab", "tiny"))
    level = tree.append(ThinkingLevelChange("max"))
    tree.append_message(reply("a", model="other"))
    assert (tree.last_model(), tree.last_thinking()) == (("mock", "other"), "max")
    tree.move(level.id)
    assert tree.last_model() == ("lab", "tiny")


def test_totals_count_every_branch_and_what_was_spent_outside_replies(store):
    tree = store.create()
    (q,) = talk(tree, "q")
    tree.append_message(reply("a", ToolCall("c", "ls", {}), cost=0.5))
    assert tree.totals().cost == 0.5
    tree.move(q)
    tree.append_message(reply("b", cost=0.25))
    tree.append(UsageEntry("cache_warm", "mock", "mock", Usage(cache_write=7)))
    tree.append(Compaction("s", q, 1, usage=Usage(output=100)))
    totals = tree.totals()
    assert (totals.cost, totals.tokens, totals.messages, totals.tool_calls) == (0.75, 131, 3, 1)


def test_a_custom_message_is_stored_as_its_own_kind_of_entry(store):
    tree = store.create()
    talk(tree, "q")
    tree.append_message(CustomMessage("note", "psst", display=False, details={"a": 1}))
    assert stored(tree.path)[-1]["type"] == "custom_message"
    message = store.read(tree.path).context()[-1]
    assert (message.content, message.display, message.details) == ("psst", False, {"a": 1})


@pytest.mark.parametrize("seed", range(20))
def test_views_kept_up_to_date_equal_those_of_a_fresh_load(store, seed):
    chance, tree = random.Random(seed), store.create()
    talk(tree, "start")
    for step in range(60):
        some, text = chance.choice(tree.entries).id, f"{step} \u2028 é\n"
        match chance.randrange(10):
            case 0:
                tree.move(chance.choice([some, some, None]))
                tree.append(BranchSummary(some, chance.choice([text, ""])))
            case 1:
                tree.append(Compaction(text, some, step))
            case 2:
                tree.append(ContextEdit(some, chance.choice([None, Replacement(text)])))
            case 3:
                tree.append(chance.choice([Label(some, text), CustomEntry("x", [step])]))
            case 4:
                tree.append_message(BashExecutionMessage("ls", text))
            case _:
                tree.append_message(chance.choice([user, reply])(text))
        fresh = store.read(tree.path)
        assert tree.context_entries() == fresh.context_entries()
        assert (tree.branch(), tree.totals()) == (fresh.branch(), fresh.totals())
        assert (tree.children(some), tree.label(some)) == (fresh.children(some), fresh.label(some))
