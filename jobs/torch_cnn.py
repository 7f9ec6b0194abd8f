"""Trains a CNN to tell the direction of noisy stripes, in a plain PyTorch loop.

It knows nothing of the runner. Its few layers are wide, so that they keep a GPU busy.
"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

SIZE = 32
CLASSES = 8


def striped_images(count: int) -> TensorDataset:
    labels = torch.randint(CLASSES, (count,))
    angle = (labels * torch.pi / CLASSES).view(-1, 1, 1, 1)
    phase = 2 * torch.pi * torch.rand(count, 1, 1, 1)
    x = torch.arange(SIZE)
    stripes = torch.sin(x * angle.cos() + x[:, None] * angle.sin() + phase)
    return TensorDataset(stripes + torch.randn_like(stripes), labels)


def make_model(width: int) -> nn.Module:
    layers = []
    for channels in (1, width, width):
        layers += [nn.Conv2d(channels, width, 3, padding=1), nn.GroupNorm(8, width), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASSES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--samples", type=int, default=1280)
    parser.add_argument("--width", type=int, default=64, help="channels; a multiple of 8")
    args = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    loader = DataLoader(striped_images(args.samples), args.batch_size, shuffle=True)
    model = make_model(args.width).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for epoch in range(args.epochs):
        for images, labels in loader:
            loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
