"""Trains a perceptron on Fashion-MNIST, and saves it with MLflow."""

import argparse
import shutil

import mlflow.pytorch
import torch
from fashion import batches
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data_dir", required=True)
parser.add_argument("--model_dir", required=True)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--epochs", type=int, default=5)
options = parser.parse_args()

torch.manual_seed(0)
model = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=options.lr, momentum=0.5)
schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.7)
mlflow.log_param("optimizer", "sgd")

data = batches(options.data_dir, train=True)
for epoch in range(1, options.epochs + 1):
    total = 0.0
    for images, labels in data:
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    schedule.step()
    mlflow.log_metric("loss", total / len(data), step=epoch)
    print(f"epoch {epoch}: loss {total / len(data):.4f}", flush=True)

shutil.rmtree(options.model_dir, ignore_errors=True)
mlflow.pytorch.save_model(model, options.model_dir, pip_requirements=["torch"], serialization_format="pickle")
