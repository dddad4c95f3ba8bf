// brain.js has its Adam inside the network, once for weights and once for biases. The argument picks one.
// Each tensor is a network: the weights of one node with n inputs, or the biases of n nodes with no input.
const { NeuralNetwork } = require("brain.js");

const ofWeights = process.argv[2] === "weights";
const thetaOf = (net) => (ofWeights ? net.weights[1][0] : net.biases[1]);
const mOf = (net) => (ofWeights ? net.changesLow[1][0] : net.biasChangesLow[1]);
const vOf = (net) => (ofWeights ? net.changesHigh[1][0] : net.biasChangesHigh[1]);
// It climbs, so its gradients and its m have the other sign.
const negated = (values) => values.map((value) => -value);

class Adam {
  constructor(sizes, lr, beta1, beta2, epsilon) {
    this.nets = sizes.map((size) => {
      const net = new NeuralNetwork();
      Object.assign(net.trainOpts, { praxis: "adam", beta1, beta2, epsilon });
      net.sizes = ofWeights ? [size, 1] : [0, size];
      net.initialize();
      return net;
    });
  }

  step(grads, params, lr) {
    this.nets.forEach((net, i) => {
      net.trainOpts.learningRate = lr;
      [net.outputs[0], net.deltas[1]] = ofWeights ? [negated(grads[i]), [1]] : [[], negated(grads[i])];
      thetaOf(net).set(params[i]);
      net.adjustWeights();
      params[i].set(thetaOf(net));
    });
  }

  getState() {
    return [this.nets[0].iterations, this.nets.map(mOf).map(negated), this.nets.map(vOf)];
  }

  setState(t, m, v) {
    this.nets.forEach((net, i) => {
      net.iterations = t;
      mOf(net).set(negated(m[i]));
      vOf(net).set(v[i]);
    });
  }
}

require("./protocol.cjs").serve(Adam);
