const { NeuralNetwork } = require("brain.js");

const net = new NeuralNetwork({ hiddenLayers: [1] });
const initialize = net.initialize;
net.initialize = function () {
  initialize.call(this);
  this.biases[2].fill(0);
};
net.train([{ input: [1], output: [1] }], { praxis: "adam", learningRate: 0.5, iterations: 1 });
console.log(net.biases[2][0].toFixed(3));
