import tempfile

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict


def build():
    model = torch.nn.ParameterList([torch.zeros(1), torch.zeros(1)])
    return model, torch.optim.AdamW(model.parameters())


model, optimizer = build()
model[0].grad = torch.ones(1)  # the other parameter has had no gradient yet
optimizer.step()
with tempfile.TemporaryDirectory() as folder:
    dcp.save(get_optimizer_state_dict(model, optimizer), checkpoint_id=folder)
    model, optimizer = build()
    state = get_optimizer_state_dict(model, optimizer)
    try:
        dcp.load(state, checkpoint_id=folder)
        set_optimizer_state_dict(model, optimizer, state)
        print("loaded")
    except dcp.CheckpointException as error:
        print(error.failures[0][0])
