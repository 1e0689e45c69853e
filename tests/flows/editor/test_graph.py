from flows.editor.graph import graph_of
from flows.editor.path_taken import mark_path
from tests.flows.editor.editing import ask
from tests.flows.language.folder import HEAD, compiled

FLOW = f"""{HEAD}
## Step: sort
when: $.sorted
```route
$.total > 1000 -> both
$.vip -> both
else -> end
```

## Step: note
next: end
```assign
small = true
```

## Step: both
into: found
```split
branches: [low, high]
```

## Step: track
action: parcels.track
with: {{ id: "{{{{ assigns.found.low }}}}" }}

## Fault: tell
```fork
plain
```

## Subflow: low
### Step: pick
log: low

## Subflow: high
### Step: pick
log: high
"""


def edges(sequence, only=lambda edge: True):
    names = [*(node["name"] for node in sequence["nodes"]), "end", "start"]
    return [f"{names[e['from']]}>{names[e['to']]} {e['label']}".strip() for e in sequence["edges"] if only(e)]


def test_routes_are_labelled_and_the_other_sequences_lie_apart():
    reply = ask(FLOW)
    sequences = reply["graph"]["sequences"]
    assert reply["findings"] == []
    assert list(sequences) == ["main", "fault", "subflow:low", "subflow:high"]
    assert edges(sequences["main"]) == [
        *("start>sort", "sort>both $.total > 1000 | $.vip", "sort>end else", "sort>note skipped"),
        *("note>end", "both>track", "track>end"),
    ]
    assert [call["sequence"] for call in sequences["main"]["nodes"][2]["calls"]] == ["subflow:low", "subflow:high"]
    assert sequences["fault"]["nodes"][0]["calls"] == [{"name": "plain", "sequence": None}]


def test_a_step_can_read_only_what_some_way_to_it_writes():
    sequences = ask(FLOW)["graph"]["sequences"]
    seen = [(node["writes"], node["form"]["readable"]) for node in sequences["main"]["nodes"]]
    assert seen == [([], []), (["small"], []), (["found"], []), ([], ["found"])]
    assert sequences["fault"]["nodes"][0]["form"]["readable"] == ["found", "small"]


def test_a_form_offers_the_keys_that_fit_and_an_action_its_arguments():
    reply = ask(FLOW, palette=True)
    form = reply["graph"]["sequences"]["main"]["nodes"][3]["form"]
    assert form["arguments"] == [["id", "{{ assigns.found.low }}"]]
    assert {"retry", "connection", "correlation_open"} <= set(form["offered"])
    assert not {"endpoint", "method", "action", "ack", "kv_ttl"} & set(form["offered"])
    [connector] = [each for each in reply["palette"]["connectors"] if each["title"] == "Parcel carrier"]
    assert [action["name"] for action in connector["actions"]] == ["parcels.book", "parcels.track"]
    assert reply["palette"]["step"]["on_error"]["choices"] == ("halt_flow", "halt_branch", "continue")


def test_a_file_with_errors_is_drawn_with_each_on_its_step_and_column():
    reply = ask(FLOW.replace("small = true", "small = '🙂' + uper(1)").replace("$.vip", "$.vip >"))
    main = reply["graph"]["sequences"]["main"]
    assert [node["form"]["findings"] for node in main["nodes"]] == [[0], [1], [], []]
    assert reply["findings"][1]["range"]["start"] == {"line": 16, "character": 15}
    assert "sort>end else" in edges(main)


def test_the_path_of_a_delivery_goes_into_the_branch_that_ran():
    sequences = graph_of(compiled(FLOW))
    steps = [("sort", "ok"), ("both[high]/pick", "failed"), ("both", "failed"), ("fault/tell", "ok")]
    assert mark_path(sequences, [*steps, ("fault/tell/a", "failed")]) == "main"
    states = {id: [node.get("state") for node in each["nodes"]] for id, each in sequences.items()}
    assert states == {
        "main": ["ok", None, "failed", None],
        "fault": ["ok"],
        "subflow:low": [None],
        "subflow:high": ["failed"],
    }
    assert edges(sequences["main"], lambda edge: edge["taken"]) == ["start>sort", "sort>both $.total > 1000 | $.vip"]
    assert edges(sequences["fault"], lambda edge: edge["taken"]) == ["start>tell", "tell>end"]


def test_a_forked_delivery_begins_in_its_subflow():
    sequences = graph_of(compiled(FLOW))
    assert mark_path(sequences, [("pick", "ok")], "low") == "subflow:low"
    assert sequences["subflow:low"]["nodes"][0]["state"] == "ok"
