"""The script behaves as it does without the recorder, whatever happens to the recorder."""

import subprocess
import time

import pytest
from support.results import read_journals
from support.runners import PYTHON, TIMEOUT_S, environment, run_fresh, write_script


def test_same_losses_output_and_exit_status(tmp_path):
    script = write_script(
        tmp_path,
        """
        import random, threading, warnings
        random.seed(0)
        model = mlp(); optimizer = torch.optim.AdamW(model.parameters())
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)
        scheduler.step()  # Warns, naming this line.
        for x, y in DataLoader(pairs(100), batch_size=4, shuffle=True, num_workers=1):
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward(); optimizer.step(); optimizer.zero_grad()
            warnings.warn("shown once")
            print(loss.item().hex())
        print(random.random(), torch.rand(1).item(), sys.path[1:], sys.argv)
        print([thread.name for thread in threading.enumerate() if thread.name != "QueueFeederThread"])  # It ends late.
        print("to standard error", file=sys.stderr)
        sys.exit(7)
        """,
    )
    recorded, expected = run_fresh(script), run_fresh(script, recorded=False)
    assert expected.status == 7
    assert recorded.output.splitlines() == expected.output.splitlines()
    assert (recorded.status, recorded.errors) == (expected.status, expected.errors)
    assert len(recorded.journals) == 1
    assert len(recorded.journal.steps) == 25
    assert recorded.journal.of_type("trace")


def test_an_uncaught_error_keeps_its_status_and_is_recorded(tmp_path):
    result = run_fresh(write_script(tmp_path, "train(3); raise ValueError('bad api_key=opensesame\\nrow 7: text')"))
    assert result.status == 1
    assert result.errors.endswith("ValueError: bad api_key=opensesame\nrow 7: text\n")
    assert len(result.journal.steps) == 3
    assert {"status": "failed", "message": "ValueError: bad api_key=***"}.items() <= result.journal.records[-1].items()


def test_an_existing_sitecustomize_still_runs_and_torch_is_not_imported(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs'); MARK = 1")
    code = "import sys, sitecustomize; print(sitecustomize.MARK, 'torch' in sys.modules)"
    variables = environment(tmp_path / "journals", [tmp_path])
    process = subprocess.run([PYTHON, "-c", code], env=variables, capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("theirs\n1 False\n", "")
    assert "version.python" in read_journals(tmp_path / "journals")[0].facts


def test_models_and_hooked_functions_can_be_copied_scripted_and_pickled(record, bare):
    source = """
        import copy, inspect, pickle
        model = mlp(); train_step(model, sgd(model)); model.eval()
        x = torch.randn(2, 8)
        copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), torch.jit.script(model)]
        copies += [torch.jit.trace(model, x), torch.fx.symbolic_trace(model), torch.func.vmap(model)]
        print([each(x).tolist() for each in copies], sorted(vars(model)))
        print(torch.func.grad(lambda row: model(row).sum())(x))
        for function in (torch.save, nn.utils.clip_grad_norm_, torch.autograd.backward, torch.cuda.empty_cache):
            print(pickle.loads(pickle.dumps(function)) is function, list(inspect.signature(function).parameters))
    """
    recorded, expected = record(source), bare(source)
    assert recorded.output == expected.output
    assert recorded.errors.count("Warning") == expected.errors.count("Warning")
    assert len(recorded.journal.steps) == 1


def test_no_tensor_or_model_is_kept_alive(record):
    result = record("""
        import gc, weakref
        model = mlp().to("cpu"); optimizer = sgd(model)
        for x, _ in DataLoader(pairs(16), batch_size=4):
            loss = model(x).sum(); loss.backward(); optimizer.step()
        references = [weakref.ref(each) for each in (model, optimizer, x, loss)]
        del model, optimizer, x, loss
        gc.collect()
        print([reference() for reference in references])
    """)
    assert result.output == "[None, None, None, None]\n"


@pytest.mark.parametrize("part", ["tracker.Tracker.switch", "steps.StepBuilder.add", "writer.Writer._sample"])
def test_a_fault_in_the_recorder_never_stops_training(record, bare, part):
    training = "for _ in range(3): print(train(2)); time.sleep(0.3)"
    result = record(f"import stepscope.recorder as r; r.{part} = lambda *_: 1 / 0\n{training}")
    assert result.output == bare(training).output
    assert result.errors.count("Recording stopped early") == 1
    assert "ZeroDivisionError" in result.journals[0].notes["recorder_stopped"]


def test_a_model_that_cannot_be_inspected_is_still_timed(record):
    (journal,) = record("""
        class Odd(nn.Sequential):
            def parameters(self): raise NotImplementedError
        inner = mlp(); model = Odd(inner); optimizer = sgd(inner)
        for _ in range(3): train_step(model, optimizer)
    """).journals
    assert len(journal.steps) == 3
    assert "NotImplementedError" in journal.notes["not_observed"]


def test_a_full_disk_never_stops_training(record):
    result = record(
        """
        from stepscope.recorder.recorder import Recorder
        train(2); time.sleep(0.6)
        from stepscope.kept_file import KeptFile
        Recorder.active.writer.journal._file = KeptFile("/dev/full", os.O_WRONLY)
        os.rename("journals", "gone")
        train(30); time.sleep(0.6); train(2)
        os.rename("gone", "journals")
        print("finished")
        """,
        kernels=True,
    )
    assert result.output == "finished\n"
    assert result.errors.count("No space left on device") == 1


def test_a_script_that_closes_all_descriptors_keeps_its_files_clean(record):
    result = record("""
        train(3); time.sleep(0.4)
        os.closerange(3, 4096)
        files = [open(f"{number}.csv", "w") for number in range(900)]
        train(4); time.sleep(0.6)
        for file in files: file.write("mine"); file.close()
        print({open(file.name).read() for file in files})
    """)
    assert (result.output, result.errors, len(result.journal.steps)) == ("{'mine'}\n", "", 7)


def test_the_window_takes_no_line_of_another_threads_errors(record):
    result = record(
        """
        import threading, warnings
        lines, done = [], []
        def log():
            while not done:
                lines.append(os.write(2, b"line\\n")); warnings.warn(f"careful {len(lines)}"); time.sleep(0.0002)
        thread = threading.Thread(target=log); thread.start()
        train(25); done.append(True); thread.join()
        print(len(lines), os.system('test -z "$KINETO_LOG_LEVEL"'))
        """,
        kernels=True,
    )
    assert result.journal.of_type("trace")
    assert result.output == f"{result.errors.splitlines().count('line')} 0\n"
    assert result.output == f"{result.errors.count('UserWarning: careful')} 0\n"


def test_ctrl_c_during_a_garbage_collection_is_not_lost(record):
    result = record("""
        import ctypes, functools, gc, signal, weakref
        signal.signal(signal.SIGINT, signal.default_int_handler)
        train(2)
        class Cycle: pass
        cycle = Cycle(); cycle.itself = cycle
        # No Python code runs between this signal and the collection's end.
        send = ctypes.PyDLL(None)["raise"]; send.argtypes = [ctypes.c_int, ctypes.py_object]
        reference = weakref.ref(cycle, functools.partial(send, 2))
        try:
            del cycle; gc.collect(); time.sleep(20)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert (result.output, result.errors) == ("interrupted\n", "")


def test_a_journal_folder_that_cannot_be_written_is_reported(tmp_path):
    variables = {**environment(tmp_path), "STEPSCOPE_JOURNAL_DIR": str(tmp_path / "missing")}
    process = subprocess.run([PYTHON, "-c", "print(1)"], env=variables, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, "1\n")
    assert "No such file or directory" in process.stderr


def test_steps_reach_the_disk_without_a_clean_exit(tmp_path):
    script = write_script(tmp_path, "train(5); print(flush=True); time.sleep(600)")
    folder = tmp_path / "journals"
    with subprocess.Popen([PYTHON, script], env=environment(folder), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        deadline = time.monotonic() + TIMEOUT_S / 10
        while len(read_journals(folder)[0].steps) < 5 and time.monotonic() < deadline:
            time.sleep(0.1)
        process.kill()
    (journal,) = read_journals(folder)
    assert (len(journal.steps), journal.observed["batch_size"], journal.of_type("end")) == (5, 4, [])


@pytest.mark.full
def test_kill_loses_at_most_the_last_second(record):
    result = record(
        """
        model = mlp(); optimizer = sgd(model); start = time.monotonic()
        while time.monotonic() - start < 4: train_step(model, optimizer)
        print(time.monotonic_ns(), flush=True)
        os.kill(os.getpid(), 9)
        """,
        status=-9,
    )
    assert int(result.output) - result.journal.steps[-1]["end"] < 1e9


def test_no_training_data_or_secret_is_stored(record):
    result = record(
        """
        os.environ["WANDB_API_KEY"] = "d41d8cd98f00b204e980"
        class Model(nn.Embedding):
            def forward(self, input_ids, text): return super().forward(input_ids).sum()
        model = Model(987654321 // 1000 + 1, 1); optimizer = sgd(model)
        for ids, text in DataLoader([(torch.full((3,), 987654), "a private sentence")] * 20):
            model(ids, text).backward(); optimizer.step()
        raise RuntimeError("cannot log in with " + os.environ["WANDB_API_KEY"])
        """,
        kernels=True,
        status=1,
    )
    stored = "".join(file.read_text() for file in result.folder.iterdir())
    assert "ProfilerStep" in stored
    for private in ("a private sentence", "987654, 987654", "987654,987654", "d41d8cd98f00b204e980"):
        assert private not in stored


def test_sampling_is_safe_while_the_garbage_collector_switches_threads(record):
    result = record("""
        import gc
        from stepscope.recorder import writer
        writer._MIN_SAMPLE_INTERVAL_S = writer._MAX_SAMPLE_INTERVAL_S = 0.0001
        model = mlp(); optimizer = sgd(model)
        train_step(model, optimizer)
        def descend(depth, a=True, b=True): return depth and descend(depth - 1)
        def overwrite(a=True, b=True, c=True, d=True, e=True, f=True, g=True, depth=20):
            return depth and overwrite(depth=depth - 1)
        gc.freeze(); gc.set_threshold(1)
        gc.callbacks.append(lambda *_: time.sleep(0.0001))
        end = time.monotonic() + 2
        while time.monotonic() < end: descend(20); overwrite()
        gc.set_threshold(700)
        was_enabled = gc.isenabled()
        gc.disable(); time.sleep(0.05)
        print(was_enabled, gc.isenabled())
        train_step(model, optimizer)
    """)
    assert (result.output, len(result.journal.steps)) == ("True False\n", 2)


def test_sampling_never_keeps_a_functions_tensors_past_its_return(tmp_path):
    source = """
        import time, weakref

        def temporary():
            tensor = torch.empty(1)
            for _ in range(200):
                pass
            return weakref.ref(tensor)

        def count_survivors(depth):
            if depth:  # A deep stack takes long to read, so the script gets the GIL back meanwhile.
                return count_survivors(depth - 1)
            survivors, end = 0, time.monotonic() + 1
            while time.monotonic() < end:
                survivors += temporary()() is not None
            return survivors

        train(3)
        print(count_survivors(300))
        train(3)
    """
    assert run_fresh(write_script(tmp_path, source)).output == "0\n"
