import torch
from torch_optimizer import QHAdam

try:
    QHAdam([torch.zeros(1)], lr=0.0)
    print("built")
except ValueError as error:
    print(f"ValueError: {error}")
