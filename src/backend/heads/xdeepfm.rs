//! The compressed interaction network of xDeepFM. Each layer has some vectors `x_i`, and the first are the fields' own:
//!
//! ```text
//! x'_h = sum over i and f of W_hif (x_i * x0_f)        score += sum over h of w_h (sum of x'_h)
//! ```

use super::program::{Builder, Op};

/// The vectors of each layer.
const LAYERS: [usize; 2] = [16, 16];

pub fn add(net: &mut Builder, fields: usize, factors: usize) {
    let x0 = net.input.in_rows(fields);
    let (columns, mut x) = (x0.values.columns, x0);
    let pooled = net.node(1, columns);
    for width in LAYERS {
        let (count, next) = (x.values.rows, net.node(width, columns));
        let z = net.node(count * fields, columns);
        let sums = |left, right, inner, terms| Op::Pairs { left, right, inner, terms, scale: 1.0 };
        let backward = [
            (x.pull, sums(z.pull.by([fields, 0, 1]), x0.values.by([0, 0, 1]), 1, fields)),
            (x0.pull, sums(z.pull.by([1, 0, fields]), x.values.by([0, 0, 1]), 1, count)),
        ];
        net.formula(&[(z.values, sums(x.values.by([1, 0, 0]), x0.values.by([0, 1, 0]), fields, 1))], &backward);
        net.add_linear(next, z, fields as f32);
        net.add_linear(pooled, next, 1.0);
        x = next;
    }
    net.add_sum_to_score(pooled.in_rows(factors));
}
