//! Gates adam.rs, a library that keeps its own state, or with `--cfg old` old_adam.rs.
//! For a bare kernel, see `adam-conformance harness rust`.
//!
//!     rustc --edition 2021 -O main.rs -o new
//!     rustc --edition 2021 -O main.rs -o old --cfg old
//!     pytest --impl=exec:./new --adam-legacy=exec:./old

#[cfg_attr(old, path = "old_adam.rs")]
mod adam;
#[path = "../../conformance/adam_conformance/harnesses/rust/adam_harness.rs"]
mod adam_harness;

use adam::Adam;
use adam_harness::{Entry, List, Settings, State};

// The breaking change: the constructor gained a decay, and `step` the parameters.
#[cfg(not(old))]
const NEW: fn(usize, Settings) -> Adam = |size, s| Adam::new(size, s.lr, (s.beta1, s.beta2), s.eps, s.weight_decay);
#[cfg(not(old))]
const STEP: fn(&mut Adam, &[f64], &[f64]) -> Vec<f64> = Adam::step;
#[cfg(old)]
const NEW: fn(usize, Settings) -> Adam = |size, s| Adam::new(size, s.lr, (s.beta1, s.beta2), s.eps);
#[cfg(old)]
const STEP: fn(&mut Adam, &[f64], &[f64]) -> Vec<f64> = |adam, gradients, _| adam.step(gradients);

fn main() {
    let create = |tensors: &[Entry]| Ok(tensors.iter().map(|x| NEW(x.size, x.settings)).collect());
    let step = |all: &mut Vec<Adam>, list: List<f64>| {
        for (adam, x) in all.iter_mut().zip(list.tensors) {
            let params = &mut list.params[x.param_view.range()];
            adam.lr = x.settings.lr;
            params.copy_from_slice(&STEP(adam, &list.grads[x.grad_view.range()], params));
        }
        Ok(())
    };
    let get = |all: &Vec<Adam>| {
        let (m, v) = all.iter().map(|adam| (adam.m.clone(), adam.v.clone())).unzip();
        Ok(State { t: all[0].t, m, v })
    };
    let set = |all: &mut Vec<Adam>, state: State<f64>| {
        for (adam, (m, v)) in all.iter_mut().zip(state.m.into_iter().zip(state.v)) {
            (adam.t, adam.m, adam.v) = (state.t, m, v);
        }
        Ok(())
    };
    adam_harness::library(create, step).set_lr().state(get, set).serve();
}
