//! An AdamW kernel in float32, ready for the gate. Call your own in `step`.

mod adam_harness;

use adam_harness::{Outcome, Tensor};

fn step(x: Tensor<f32>) -> Outcome {
    let (s, t) = (x.settings, x.t as f64);
    // 1 - beta and 1 - beta^t cancel, so they are formed in f64.
    let [beta1, weight1, correction1] = [s.beta1, 1.0 - s.beta1, 1.0 - s.beta1.powf(t)].map(|wide| wide as f32);
    let [beta2, weight2, correction2] = [s.beta2, 1.0 - s.beta2, 1.0 - s.beta2.powf(t)].map(|wide| wide as f32);
    let [lr, eps, decay] = [s.lr, s.eps, s.lr * s.weight_decay].map(|wide| wide as f32);
    for (i, (m, v)) in x.m.iter_mut().zip(x.v).enumerate() {
        let g = x.grads[x.grad_view.at(i)];
        let p = &mut x.params[x.param_view.at(i)];
        *m = beta1 * *m + weight1 * g;
        *v = beta2 * *v + weight2 * g * g;
        *p = *p - decay * *p - lr * (*m / correction1) / ((*v / correction2).sqrt() + eps);
    }
    Ok(()) // or a reason to refuse
}

fn main() {
    // Without `strides`, params[i] and grads[i] will do.
    adam_harness::kernel(step).strides().serve();
}
