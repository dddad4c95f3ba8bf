"""AdamW as a Triton kernel. The suite keeps m, v and t, so this function is all that the gate needs.

pytest --impl=triton_adamw.py:adamw --adam-device=cuda
TRITON_INTERPRET=1 pytest --impl=triton_adamw.py:adamw --adam-depth=quick
"""

import torch
import triton
import triton.language as tl

BLOCK = 4096


@triton.jit
def _kernel(P, G, M, V, size, lr, beta1, weight1, beta2, weight2, correction1, root2, eps, decay, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < size
    p, g = tl.load(P + places, inside), tl.load(G + places, inside)
    m = beta1 * tl.load(M + places, inside) + weight1 * g
    v = beta2 * tl.load(V + places, inside) + weight2 * g * g
    update = lr * (m / correction1) / (tl.sqrt_rn(v) / root2 + eps)
    tl.store(M + places, m, inside)
    tl.store(V + places, v, inside)
    tl.store(P + places, p - (update + decay * p), inside)


def adamw(p: torch.Tensor, g: torch.Tensor, m: torch.Tensor, v: torch.Tensor, t, lr, beta1, beta2, eps, weight_decay):
    if not p.numel():
        return
    flat = p.contiguous()  # the kernel knows no strides
    # 1-β and 1-β^t cancel, so they are formed here, in double.
    moments = (beta1, 1 - beta1, beta2, 1 - beta2, 1 - beta1**t, (1 - beta2**t) ** 0.5)
    _kernel[(triton.cdiv(p.numel(), BLOCK),)](
        flat, g.contiguous(), m, v, p.numel(), lr, *moments, eps, lr * weight_decay, BLOCK
    )
    if flat is not p:
        p.copy_(flat)


adamw.dtypes = ("float32",)
adamw.precision_profile = "approximate"  # on a GPU, Triton's division is within 2 ulp
