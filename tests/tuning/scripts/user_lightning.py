"""An ordinary Lightning script. Its argument is the number of epochs."""

import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 8))

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.003)


labels = torch.arange(640) % 8
images = torch.randn(8, 3, 8, 8)[labels] + 3 * torch.randn(640, 3, 8, 8)
loader = DataLoader(TensorDataset(images, labels), batch_size=16, shuffle=True)
classifier = Classifier()
trainer = lightning.Trainer(max_epochs=int(sys.argv[1]), barebones=True)
trainer.fit(classifier, loader)
