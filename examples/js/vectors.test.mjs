// Holds optimizer.mjs to the exported vectors (docs/vectors.md) in Node's own test runner, with no Python.
//
//     ADAM_VECTORS=path/to/vectors node --test vectors.test.mjs
import assert from "node:assert";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Adam } from "./optimizer.mjs";

const folder = process.env.ADAM_VECTORS ?? fileURLToPath(new URL("../../vectors/adam_vectors", import.meta.url));

for (const [dtype, ArrayType] of Object.entries({ float32: Float32Array, float64: Float64Array })) {
  const { format_version, cases } = JSON.parse(readFileSync(join(folder, `${dtype}.json`), "utf8"));
  assert.equal(format_version, 1);
  for (const { id, catches, lr, betas: [beta1, beta2], eps, weight_decay, start, steps } of cases) {
    test(`${dtype}/${id}`, () => {
      const adam = new Adam(ArrayType, steps[0].grads.length, { lr, beta1, beta2, eps, weightDecay: weight_decay });
      if (start) Object.assign(adam, { t: start.t, m: ArrayType.from(start.m), v: ArrayType.from(start.v) });
      let params;
      for (const step of steps) {
        if (step.params) params = ArrayType.from(step.params);
        adam.lr = step.lr;
        adam.step(ArrayType.from(step.grads), params);
        for (const [name, values] of Object.entries({ params, m: adam.m, v: adam.v })) {
          const { exact, lo, hi } = step.expected[name];
          values.forEach((x, i) => {
            const message = `step ${adam.t}: ${name}[${i}] is ${x}, not ${exact[i]}. This case catches ${catches}.`;
            assert(lo[i] <= x && x <= hi[i], message); // written this way round, NaN fails
          });
        }
      }
    });
  }
}
