"""What the scripts for transformers' Trainer and its subclasses share."""

import inspect

import transformers
from tiny import BATCH_SIZE
from truth import ON_GPU, STEPS, Truth

transformers.logging.disable_progress_bar()  # Bars show speeds.


def arguments(kind, precision="fp32", **options):
    options = {
        "output_dir": "out",
        "logging_dir": "logs",
        "report_to": [],
        "disable_tqdm": True,
        "use_cpu": not ON_GPU,
        "max_steps": STEPS,
        "save_strategy": "no",
        "per_device_train_batch_size": BATCH_SIZE,
        "gradient_accumulation_steps": 2,
        "gradient_checkpointing": False,
        "bf16": precision == "bf16",
        "fp16": precision == "fp16",
        **options,
    }
    known = inspect.signature(kind).parameters
    if "logging_dir" not in known or transformers.__version__.startswith("5."):
        del options["logging_dir"]
    if "eval_strategy" in options and "eval_strategy" not in known:
        options["evaluation_strategy"] = options.pop("eval_strategy")
    return kind(**options)


def train(trainer, precision="fp32", mask_of=lambda inputs: inputs["attention_mask"], **requested):
    """`mask_of` gives the real tokens of the rows that a micro-batch sends through the model."""
    is_lora = hasattr(trainer.model, "peft_config")
    name = type(trainer.model.get_base_model() if is_lora else trainer.model).__name__
    settings = {"batch_size": BATCH_SIZE, "grad_accum": 2, "grad_checkpointing": trainer.args.gradient_checkpointing}
    truth = Truth(trainer.model, precision=precision, model=name, **settings)
    truth.requested = {"grad_accum": 2, **requested}
    truth.facts = {"framework": "trainer", "planned_steps": STEPS, "lora": is_lora}
    compute_loss, training_step = trainer.compute_loss, trainer.training_step

    def count_and_compute_loss(model, inputs, *args, **kwargs):
        if model.training:
            truth.tokens(mask_of(inputs))
        return compute_loss(model, inputs, *args, **kwargs)

    def step_and_keep_loss(*args, **kwargs):
        loss = training_step(*args, **kwargs)
        truth.loss(loss)
        return loss

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            truth.step_ended()

        def on_evaluate(self, *_, **__):
            truth.did("eval")

        def on_save(self, *_, **__):
            truth.did("checkpoint")

    trainer.compute_loss, trainer.training_step = count_and_compute_loss, step_and_keep_loss
    trainer.add_callback(Clock())
    trainer.remove_callback(transformers.PrinterCallback)  # It prints times.
    trainer.train()
    truth.save(trainer.model)
