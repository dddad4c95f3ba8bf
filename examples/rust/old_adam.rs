//! The optimizer as it was released before it gained decay. It stays as it is, to hold the new one to it.

pub struct Adam {
    pub lr: f64,
    betas: (f64, f64),
    eps: f64,
    pub t: i64,
    pub m: Vec<f64>,
    pub v: Vec<f64>,
}

impl Adam {
    pub fn new(size: usize, lr: f64, betas: (f64, f64), eps: f64) -> Self {
        Adam { lr, betas, eps, t: 0, m: vec![0.0; size], v: vec![0.0; size] }
    }

    /// The bare update.
    pub fn step(&mut self, gradients: &[f64]) -> Vec<f64> {
        self.t += 1;
        let ((beta1, beta2), t) = (self.betas, self.t as f64);
        let moments = self.m.iter_mut().zip(&mut self.v);
        let update = |((m, v), g): ((&mut f64, &mut f64), &f64)| {
            *m = beta1 * *m + (1.0 - beta1) * g;
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            -self.lr * (*m / (1.0 - beta1.powf(t))) / ((*v / (1.0 - beta2.powf(t))).sqrt() + self.eps)
        };
        moments.zip(gradients).map(update).collect()
    }
}
