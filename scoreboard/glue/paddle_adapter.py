import numpy as np
import paddle


class Paddle:
    """It keeps β^t in place of t, so its state is left hidden."""

    copies_arrays = pairs_arguments = True

    def __init__(self, params, *, lr, betas, eps, weight_decay, tensor_betas=False):
        self.params = [paddle.create_parameter(array.shape, array.dtype.name) for array in params]
        beta1, beta2 = map(paddle.to_tensor, betas) if tensor_betas else betas
        self.optimizer = paddle.optimizer.AdamW(lr, beta1, beta2, eps, self.params, weight_decay)

    def step(self, grads, params):
        for param, value, grad in zip(self.params, params, grads, strict=True):
            param.set_value(np.array(value, order="C"))
            param.grad = paddle.to_tensor(np.array(grad, order="C"))
        self.optimizer.step()
        return [param.numpy() for param in self.params]

    def set_lr(self, lr):
        self.optimizer.set_lr(lr)
