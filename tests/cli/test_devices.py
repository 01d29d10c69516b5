"""Many keys on several GPUs."""

from picks import copy_pick, count, refusal

KEYS = [f"rows={bucket},cols=8" for bucket in ("3..4", "5..8", "9..16")]
MODELS = ["Stand-in GPU", "Stand-in GPU Mk II"]


def test_each_key_is_tuned_once_for_each_model(stand_in, tmp_path):
    words = (copy_pick(tmp_path), "--shape", "rows=3..16", "--devices", "all")
    results = stand_in.json(*words, STAND_IN_DEVICES=4)
    assert [(r["key"], r["device"]) for r in results] == [(key, model) for key in KEYS for model in MODELS]
    assert count(stand_in, "run") == count(stand_in, "winner") == 6
    assert stand_in.autotune(*words).stdout.count("already tuned") == 6


def test_gpus_of_one_model_work_side_by_side(stand_in, tmp_path):
    words = (copy_pick(tmp_path), "--shape", "rows=3..8", "--devices", "0,2")
    stand_in.autotune(*words, STAND_IN_DEVICES=4, STAND_IN_SLEEP_US=20000)
    assert stand_in.sql("SELECT count(*), max(started_at) < min(finished_at) FROM run") == [(2, 1)]


def test_a_dead_gpu_leaves_its_keys_to_its_mates(stand_in, tmp_path):
    words = (copy_pick(tmp_path), "--shape", "rows=3..16", "--devices")
    assert "GPU 0 is left out" in stand_in.autotune(*words, "0,2", STAND_IN_DEVICES=4, STAND_IN_DEAD=0).stderr
    assert count(stand_in, "winner") == 3
    assert "3 of 6 keys were not tuned" in refusal(stand_in, *words, "all", code=1, STAND_IN_DEAD=1)
    assert "there is no GPU 2" in refusal(stand_in, *words, "0,2", code=1)


def test_a_key_that_fails_does_not_stop_the_others(stand_in, tmp_path):
    """One key is wrong, and one too large. The message is about them, not about the GPU that was left out."""
    shapes = [f"--shape={shape}" for shape in ("rows=4,bug=nan", "rows=4096", "rows=4")]
    words = (copy_pick(tmp_path, threads="128"), *shapes, "--devices", "0,2")
    message = refusal(stand_in, *words, code=1, STAND_IN_MEMORY=20_000, STAND_IN_DEVICES=4, STAND_IN_DEAD=0)
    assert message.startswith("2 of 3 keys were not tuned") and "no variant of pick passed" in message
    assert count(stand_in, "winner") == 1


def test_with_no_gpu_it_only_compiles(no_gpu, tmp_path):
    assert [r["timed"] for r in no_gpu.json(copy_pick(tmp_path), "--shape", "rows=4", "--devices", "all")] == [False]
