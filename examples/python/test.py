"""Scores a saved model on Fashion-MNIST's test images."""

import argparse

import mlflow.pytorch
import torch
from fashion import batches

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data_dir", required=True)
parser.add_argument("--model_dir", required=True)
options = parser.parse_args()

model = mlflow.pytorch.load_model(options.model_dir).eval()
data = batches(options.data_dir, train=False)
with torch.no_grad():
    correct = sum((model(images).argmax(1) == labels).sum().item() for images, labels in data)
mlflow.log_metric("accuracy", correct / len(data.dataset))
