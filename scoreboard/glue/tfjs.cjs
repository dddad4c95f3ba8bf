const tf = require("@tensorflow/tfjs-core");
require("@tensorflow/tfjs-backend-cpu");

tf.enableProdMode(); // no advice on the console

class Adam {
  constructor(sizes, lr, beta1, beta2, eps) {
    this.variables = sizes.map((size) => tf.tidy(() => tf.variable(tf.zeros([size]))));
    this.optimizer = tf.train.adam(lr, beta1, beta2, eps);
  }

  step(grads, params, lr) {
    this.optimizer.learningRate = lr;
    tf.tidy(() => {
      this.variables.forEach((variable, i) => variable.assign(tf.tensor1d(params[i])));
      this.optimizer.applyGradients(this.variables.map(({ name }, i) => ({ name, tensor: tf.tensor1d(grads[i]) })));
    });
    this.variables.forEach((variable, i) => params[i].set(variable.dataSync()));
  }

  async getState() {
    const [t, ...moments] = (await this.optimizer.getWeights()).map(({ tensor }) => tensor.dataSync());
    const from = (first) => this.sizes.map((size, i) => moments[first + i] ?? new Float32Array(size));
    return [t[0], from(0), from(this.sizes.length)];
  }

  async setState(t, m, v) {
    const tensors = [tf.scalar(t, "int32"), ...[...m, ...v].map((values) => tf.tensor1d(values))];
    await this.optimizer.setWeights(tensors.map((tensor, i) => ({ name: `${i}`, tensor })));
    tf.dispose(tensors);
  }

  dispose() {
    this.optimizer.dispose();
    tf.dispose(this.variables);
  }
}

require("./protocol.cjs").serve(Adam);
