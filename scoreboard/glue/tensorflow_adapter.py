import tensorflow as tf


class TensorFlow:
    """TensorFlow's own fused operator, which Keras 3 does not use. It keeps β^t in place of t."""

    copies_arrays = pairs_arguments = True

    def __init__(self, params, *, lr, betas, eps):
        self.lr = lr
        self.params = [tf.Variable(array) for array in params]
        self.optimizer = tf.compat.v1.train.AdamOptimizer(lambda: self.lr, *betas, eps)

    def step(self, grads, params):
        for param, value in zip(self.params, params, strict=True):
            param.assign(value)
        self.optimizer.apply_gradients(zip(map(tf.constant, grads), self.params, strict=True))
        return [param.numpy()[...] for param in self.params]

    def set_lr(self, lr):
        self.lr = lr
