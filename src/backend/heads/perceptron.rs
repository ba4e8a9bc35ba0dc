//! The perceptron that every head has, and all that `wide-deep` adds to the linear score:
//!
//! ```text
//! h' = dropout(max(W h + b, 0))        score += w . h
//! ```

use super::program::{Builder, Op};

pub fn add(net: &mut Builder, layers: &[usize]) {
    let mut h = net.input;
    for (&width, layer) in layers.iter().zip(0..) {
        h = net.affine(h, width, 2.0);
        net.formula(&[(h.values, Op::Activate(layer))], &[(h.pull, Op::Gate(h.values))]);
    }
    net.add_linear(net.score, h, 1.0);
}
