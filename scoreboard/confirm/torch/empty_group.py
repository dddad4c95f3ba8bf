import torch
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict

model = torch.nn.ParameterList([torch.zeros(1)])
optimizer = torch.optim.AdamW([{"params": []}, {"params": model.parameters()}])
model[0].grad = torch.ones(1)
optimizer.step()
set_optimizer_state_dict(model, optimizer, get_optimizer_state_dict(model, optimizer))
try:
    optimizer.step()
    print("stepped")
except KeyError as error:
    print(repr(error))
