"""Lightning, with accumulation, validation and a checkpoint."""

import argparse

import lightning
import tiny
import torch
from truth import ON_GPU, STEPS, Truth

parser = argparse.ArgumentParser()
parser.add_argument("precision")
precision = parser.parse_args().precision


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = tiny.network()

    def training_step(self, batch, _):
        truth.samples(len(batch[0]))
        loss = torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])
        truth.loss(loss / 2)
        return loss

    def on_train_batch_end(self, _outputs, _batch, index):
        if index % 2:
            truth.step_ended()

    def validation_step(self, batch, _):
        self.network(batch[0])

    def on_validation_end(self):
        if not self.trainer.sanity_checking:
            truth.did("eval")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


model = Classifier()
truth = Truth(model, batch_size=tiny.BATCH_SIZE, grad_accum=2, precision=precision, model="Classifier")
truth.requested = {"precision": precision, "grad_accum": 2}
truth.facts = {"framework": "lightning", "planned_steps": STEPS}
trainer = lightning.Trainer(
    max_epochs=2,
    accumulate_grad_batches=2,
    accelerator="gpu" if ON_GPU else "cpu",
    precision={"fp32": "32-true", "bf16": "bf16-mixed"}[precision],
    logger=False,
    enable_progress_bar=False,
    # A checkpoint's callback would hold the folder's absolute path.
    enable_checkpointing=False,
)
trainer.fit(model, tiny.vectors(STEPS), tiny.vectors(3))
trainer.save_checkpoint("last.ckpt")
truth.save(model)
