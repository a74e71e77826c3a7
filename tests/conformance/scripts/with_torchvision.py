"""Segmentation with torchvision's transforms, in a loader's worker and then on the device.

They find a mask by its type, which `Tensor.to` keeps only while it is PyTorch's own function.
"""

import tiny
import torch
from torch import nn
from torchvision import tv_tensors
from torchvision.transforms import v2
from truth import DEVICE, ON_GPU, STEPS, Truth


class Pictures(torch.utils.data.Dataset):
    crop = v2.Compose([v2.RandomCrop(12), v2.ToDtype(torch.float32, scale=True)])

    def __len__(self):
        return STEPS * tiny.BATCH_SIZE

    def __getitem__(self, _):
        return self.crop(tv_tensors.Image(torch.randint(256, (3, 16, 16), dtype=torch.uint8)))


model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1)).to(DEVICE)
truth = Truth(model, batch_size=tiny.BATCH_SIZE, precision="tf32" if ON_GPU else "fp32", loader_workers=1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
augment = v2.Compose([v2.RandomHorizontalFlip(), v2.Normalize([0.5] * 3, [0.25] * 3)])
for images in torch.utils.data.DataLoader(Pictures(), tiny.BATCH_SIZE, num_workers=1, multiprocessing_context="fork"):
    truth.samples(len(images))
    masks = tv_tensors.Mask(images[:, 0] > 0.5).to(DEVICE, torch.int64)
    images, masks = augment(tv_tensors.Image(images).to(DEVICE), masks)
    print(type(images).__name__, type(masks).__name__)
    loss = nn.functional.cross_entropy(model(images), masks)
    truth.loss(loss)
    loss.backward()
    optimizer.step()
    truth.step_ended()
    optimizer.zero_grad()
truth.save(model)
