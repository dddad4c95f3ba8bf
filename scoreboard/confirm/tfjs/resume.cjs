const tf = require("@tensorflow/tfjs-core");
require("@tensorflow/tfjs-backend-cpu");

function step(optimizer) {
  const p = tf.variable(tf.zeros([1]));
  optimizer.applyGradients([{ name: p.name, tensor: tf.ones([1]) }]);
  return p.dataSync()[0];
}

(async () => {
  const [unbroken, resumed] = [tf.train.adam(1), tf.train.adam(1)];
  for (let i = 0; i < 100; i++) step(unbroken);
  await resumed.setWeights(await unbroken.getWeights());
  console.log((step(resumed) - step(unbroken)).toPrecision(2));
})();
