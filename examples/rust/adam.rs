//! AdamW in float64. To gate your own, replace this file.

pub struct Adam {
    pub lr: f64,
    betas: (f64, f64),
    eps: f64,
    weight_decay: f64,
    pub t: i64,
    pub m: Vec<f64>,
    pub v: Vec<f64>,
}

impl Adam {
    pub fn new(size: usize, lr: f64, betas: (f64, f64), eps: f64, weight_decay: f64) -> Self {
        Adam { lr, betas, eps, weight_decay, t: 0, m: vec![0.0; size], v: vec![0.0; size] }
    }

    /// The new parameters. Zeros for `params` give what the old `step(gradients)` gave.
    pub fn step(&mut self, gradients: &[f64], params: &[f64]) -> Vec<f64> {
        let (beta1, beta2) = self.betas;
        self.t += 1;
        let corrections = (1.0 - beta1.powf(self.t as f64), 1.0 - beta2.powf(self.t as f64));
        let mut results = params.to_vec();
        for (i, &g) in gradients.iter().enumerate() {
            self.m[i] = beta1 * self.m[i] + (1.0 - beta1) * g;
            self.v[i] = beta2 * self.v[i] + (1.0 - beta2) * g * g;
            let (m_hat, v_hat) = (self.m[i] / corrections.0, self.v[i] / corrections.1);
            results[i] -= self.lr * m_hat / (v_hat.sqrt() + self.eps) + self.lr * self.weight_decay * params[i];
        }
        results
    }
}
