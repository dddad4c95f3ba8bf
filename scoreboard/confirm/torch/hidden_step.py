import torch
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

model = torch.nn.ParameterList([torch.zeros(1)])
optimizer = torch.optim.AdamW(model.parameters(), lr=1, weight_decay=0)
get_optimizer_state_dict(model, optimizer)  # without this line the result is right
model[0].grad = torch.ones(1)
optimizer.step()
print(round(model[0].item(), 3))
