//! Speaks the exec: protocol (docs/protocol.md) for adam.rs, or with `--cfg old` for old_adam.rs.
//!
//!     rustc --edition 2021 -O main.rs -o new
//!     rustc --edition 2021 -O main.rs -o old --cfg old
//!     pytest --impl=exec:./new --adam-legacy=exec:./old

#[cfg_attr(old, path = "old_adam.rs")]
mod adam;

use adam::Adam;
use std::io::{self, BufRead, Read, Write};

// The breaking change: the constructor gained a decay, and `step` the parameters.
#[cfg(not(old))]
const NEW: fn(usize, f64, (f64, f64), f64, f64) -> Adam = Adam::new;
#[cfg(not(old))]
const STEP: fn(&mut Adam, &[f64], &[f64]) -> Vec<f64> = Adam::step;
#[cfg(old)]
const NEW: fn(usize, f64, (f64, f64), f64, f64) -> Adam = |size, lr, betas, eps, _| Adam::new(size, lr, betas, eps);
#[cfg(old)]
const STEP: fn(&mut Adam, &[f64], &[f64]) -> Vec<f64> = |adam, gradients, _| adam.step(gradients);

fn receive(input: &mut impl Read, tensors: &[Adam]) -> Vec<Vec<f64>> {
    let one = |tensor: &Adam| {
        let mut bytes = vec![0; 8 * tensor.m.len()];
        input.read_exact(&mut bytes).expect("a whole payload");
        bytes.chunks_exact(8).map(|chunk| f64::from_le_bytes(chunk.try_into().unwrap())).collect()
    };
    tensors.iter().map(one).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let mut slots: [Vec<Adam>; 4] = Default::default();
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        let words: Vec<&str> = line.split_whitespace().collect();
        let number = |i: usize| words[i].parse::<f64>().expect("a number");
        let tensors = &mut slots[number(1) as usize];
        let mut payload: Vec<u8> = Vec::new();
        let mut send = |values: &Vec<f64>| values.iter().for_each(|x| payload.extend_from_slice(&x.to_le_bytes()));
        match words[0] {
            "hello" => writeln!(output, "adam 1 dtypes=float64 abilities=set_lr,state")?,
            "new" => {
                let build = |i| NEW(number(i) as usize, number(3), (number(4), number(5)), number(6), number(7));
                *tensors = (9..words.len()).map(build).collect();
            }
            "step" => {
                let (gradients, mut params) = (receive(&mut input, tensors), receive(&mut input, tensors));
                tensors.iter_mut().for_each(|tensor| tensor.lr = number(2));
                for _ in 0..number(3) as usize {
                    for (i, tensor) in tensors.iter_mut().enumerate() {
                        params[i] = STEP(tensor, &gradients[i], &params[i]);
                    }
                }
                gradients.iter().chain(&params).for_each(send);
            }
            "get" => {
                tensors.iter().map(|tensor| &tensor.m).chain(tensors.iter().map(|tensor| &tensor.v)).for_each(&mut send);
                payload.splice(0..0, tensors[0].t.to_le_bytes());
            }
            "set" => {
                let (m, v) = (receive(&mut input, tensors), receive(&mut input, tensors));
                for (tensor, (m, v)) in tensors.iter_mut().zip(m.into_iter().zip(v)) {
                    (tensor.t, tensor.m, tensor.v) = (words[2].parse()?, m, v);
                }
            }
            unknown => return Err(format!("unknown request {unknown}").into()),
        }
        if words[0] != "hello" {
            writeln!(output, "ok {}", payload.len())?;
            output.write_all(&payload)?;
        }
        output.flush()?;
        line.clear();
    }
    Ok(())
}
