"""On small integers a converted layer and PyTorch's own are both exact."""

import torch

# A converted layer rounds this to 1.
NEARLY_ONE = 1 + 2**-10


def integers(*shape):
    return torch.randint(1, 5, shape).float()


def filled(model):
    for parameter in model.parameters():
        parameter.data = integers(*parameter.shape)
    return model


def results(model, x, dy):
    x = x.detach().requires_grad_()
    y = model(x)
    return [
        y,
        *torch.autograd.grad(y, [x, *(p for p in model.parameters() if p.requires_grad)], dy.to(y.dtype)),
    ]


def assert_same(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)
