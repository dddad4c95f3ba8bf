// AdamW on a Float32Array or a Float64Array. To gate your own, replace this file.

export class Adam {
  constructor(ArrayType, size, { lr, beta1, beta2, eps, weightDecay }) {
    Object.assign(this, { lr, beta1, beta2, eps, weightDecay });
    this.t = 0;
    this.m = new ArrayType(size);
    this.v = new ArrayType(size);
  }

  // Updates params in place.
  step(grads, params) {
    const { lr, beta1, beta2, eps, weightDecay, m, v } = this;
    this.t += 1;
    const [correction1, correction2] = [1 - beta1 ** this.t, 1 - beta2 ** this.t];
    for (let i = 0; i < params.length; i++) {
      m[i] = beta1 * m[i] + (1 - beta1) * grads[i];
      v[i] = beta2 * v[i] + (1 - beta2) * grads[i] * grads[i];
      const direction = m[i] / correction1 / (Math.sqrt(v[i] / correction2) + eps);
      params[i] -= lr * (direction + weightDecay * params[i]);
    }
  }
}
