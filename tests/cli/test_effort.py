"""What bounds and steers a search: budgets, trial limits, strategies, seeds and hints."""

import json

from picks import DEFAULT, FASTEST, add_idle_parameters, copy_pick, numbers, tried, tune


def settings(machine):
    return json.loads(machine.sql("SELECT settings FROM run ORDER BY id DESC")[0][0])


def test_limits_and_their_defaults(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    for words, env, expected in [
        ([], {}, (400, 50)),
        (["--trials", "7"], {}, (7, 0)),
        (["--budget", "2m"], {"KERNWRIGHT_BUDGET": "1h"}, (3000, 120)),
        ([], {"KERNWRIGHT_BUDGET": "30s"}, (750, 30)),
        (["--strategy", "exhaustive"], {}, (100000, 0)),
        (["--strategy", "exhaustive", "--budget", "30"], {}, (100000, 30)),
    ]:
        tune(stand_in, script, "--force", *words, **env)
        assert (settings(stand_in)["trials"], settings(stand_in)["budget_s"]) == expected


def test_a_spent_budget_still_gives_a_checked_winner(stand_in, tmp_path):
    log = tmp_path / "replays"
    result = tune(stand_in, copy_pick(tmp_path), "--budget", "1ms", STAND_IN_REPLAYS=log)
    assert (result["trials"], result["variant"]) == (0, DEFAULT)
    assert len(numbers(log)) == 3 * (1 + 3) + 2 * (1 + 5)  # the fewest rounds, and the two floors
    stand_in.autotune(copy_pick(tmp_path, threads="128"), "--shape", "rows=24,bug=edge", "--budget", "1ms", code=1)


def test_a_budget_ends_a_search_that_has_trials_to_spare(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64", more=add_idle_parameters(3, 10))
    assert tune(stand_in, script, "--budget", "2s", "--trials", "1000", STAND_IN_SLEEP_US=2000)["trials"] < 1000


def test_a_budget_with_few_trials_has_few_finalists(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64", more=add_idle_parameters(2, 10))  # so the default is among the fastest
    for words, count in (["--budget", "9m"], 3), ([], 8):
        assert len(tune(stand_in, script, "--trials", "10", *words)["finalists"]) == count
        stand_in.sql("DELETE FROM winner")


def test_a_short_search_gives_a_tie_to_the_default(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64, 128")
    for words, step_ns, winner in (["--budget", "9m"], 5, DEFAULT), (["--budget", "9m"], 50, FASTEST), ([], 5, FASTEST):
        assert tune(stand_in, script, *words, STAND_IN_STEP_NS=step_ns)["variant"] == winner
        stand_in.sql("DELETE FROM winner")


def test_a_seed_repeats_in_a_space_of_a_billion(stand_in, tmp_path):
    script = copy_pick(tmp_path, more=add_idle_parameters(9, 10))

    def order(strategy, seed):
        result = tune(stand_in, script, "--trials", "20", "--strategy", strategy, "--seed", seed)
        assert (result["trials"], result["variant"]["threads"]) == (20, 128)
        assert (settings(stand_in)["strategy"], settings(stand_in)["seed"]) == (strategy, seed)
        assert len({json.dumps(variant) for variant in tried(stand_in)}) == 20
        stand_in.sql("DELETE FROM winner")  # or it would be the next search's hint
        return tried(stand_in)

    assert order("model", 1) == order("model", 1) != order("model", 2)
    assert order("random", 1) != order("random", 2)
    assert order("exhaustive", 1) == order("exhaustive", 2)


def test_the_nearest_tuned_keys_are_tried_first(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64, 32, 128, 256")
    tune(stand_in, script, shape="rows=2", STAND_IN_FASTEST=256)
    tune(stand_in, script, shape="rows=64")
    tune(stand_in, script, "--trials", "3")
    assert tried(stand_in) == [DEFAULT, FASTEST, {"threads": 256, "slack": 0}]


def test_a_declined_variant_costs_no_trial(stand_in, tmp_path):
    result = tune(stand_in, copy_pick(tmp_path, threads="48, 64, 100"))
    assert (result["trials"], result["variant"]) == (1, DEFAULT)
