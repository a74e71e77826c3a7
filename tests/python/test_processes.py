"""Ranks, and the processes that are not ranks."""

import pytest
from support.runners import run_fresh, write_script

DISTRIBUTED = """
        import torch.distributed as distributed
        def main(rank, store=None):
            options = dict(init_method=f"file://{store}", rank=rank, world_size=2) if store else {}
            distributed.init_process_group("gloo", **options)
            model = nn.parallel.DistributedDataParallel(mlp()); optimizer = sgd(model)
            for _ in range(20):
                train_step(model, optimizer, rows=4 + rank)
            distributed.destroy_process_group()
"""


def check_two_ranks(result, steps):
    assert result.status == 0, result.errors
    ranks = result.ranks
    assert [journal.of_type("rank") for journal in ranks] == [[{"type": "rank", "rank": rank}] for rank in (0, 1)]
    assert [journal.column("samples") for journal in ranks] == [[4] * steps, [5] * steps]
    for journal in ranks:
        assert (journal.observed["world_size"], journal.observed["model"]) == (2, "Sequential")
        assert journal.records[-1]["status"] == "complete"
    assert not any("no_steps" in journal.notes for journal in result.journals)


def test_torchrun_with_a_step_limit(tmp_path):
    script = write_script(tmp_path, DISTRIBUTED + '        main(int(os.environ["RANK"]))')
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    result = run_fresh(
        script, [*launcher, "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"], STEPSCOPE_MAX_STEPS="10"
    )
    check_two_ranks(result, steps=10)
    assert all(journal.of_type("trace") for journal in result.ranks)


def test_spawned_ranks(tmp_path):
    start = (
        '        if __name__ == "__main__": torch.multiprocessing.spawn(main, (os.path.abspath("store"),), nprocs=2)'
    )
    check_two_ranks(run_fresh(write_script(tmp_path, DISTRIBUTED + start)), steps=20)


def test_forked_ranks(record):
    start = '        torch.multiprocessing.start_processes(main, (os.path.abspath("store"),), 2, start_method="fork")'
    check_two_ranks(record(DISTRIBUTED + start), steps=20)


@pytest.mark.full
def test_accelerate_launch(tmp_path):
    source = """
        from accelerate import Accelerator
        accelerator = Accelerator(cpu=True); model = mlp()
        model, optimizer = accelerator.prepare(model, sgd(model))
        for _ in range(5): train_step(model, optimizer, rows=4 + accelerator.process_index)
    """
    launcher = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1"]
    check_two_ranks(run_fresh(write_script(tmp_path, source), launcher), steps=5)


@pytest.mark.parametrize("start_method", ["fork", pytest.param("spawn", marks=pytest.mark.full)])
def test_loader_workers_and_subprocesses_are_not_ranks(tmp_path, start_method):
    source = f"""
        import subprocess
        def collate(rows): return nn.Identity()(torch.stack([x for x, _ in rows]))
        if __name__ == "__main__":
            model = mlp(); optimizer = sgd(model)
            options = dict(num_workers=2, persistent_workers=True, multiprocessing_context="{start_method}")
            for x in DataLoader(pairs(16), batch_size=4, collate_fn=collate, **options):
                model(x).sum().backward(); optimizer.step()
                subprocess.run([sys.executable, "-c", "raise SystemExit(3)"])
            if not os.fork(): os._exit(0)
    """
    result = run_fresh(write_script(tmp_path, source))
    assert (len(result.journals), len(result.journal.steps)) == (1, 4)
    assert {"loader_workers": 2, "persistent_workers": True}.items() <= result.journal.observed.items()
