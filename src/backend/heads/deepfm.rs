//! DeepFM adds the products of all pairs of the fields' vectors `x_f`. With `s = sum x_f` and the error `e`:
//!
//! ```text
//! score += sum of (s * s - sum x_f * x_f) / 2        pull on x_f = e (s - x_f)
//! ```

use super::program::{Builder, Op};

pub fn add(net: &mut Builder, fields: usize, factors: usize) {
    let x = net.input.in_rows(fields);
    let (sum, pairs) = (net.matrix(1, x.values.columns), net.node(1, x.values.columns));
    let (only, each) = ([0; 3], [1, 0, 0]);
    let halved = |rows, terms, scale| Op::Pairs { left: rows, right: rows, inner: 1, terms, scale };
    let forward = [
        (sum, Op::Product(net.ones(fields), x.values)),
        (pairs.values, halved(sum.by(only), 1, 0.5)),
        (pairs.values, halved(x.values.by([0, 0, 1]), fields, -0.5)),
    ];
    let own = Op::Pairs { left: pairs.pull.by(only), right: x.values.by(each), inner: 1, terms: 1, scale: -1.0 };
    net.formula(&forward, &[(x.pull, Op::times(pairs.pull.by(only), sum.by(only))), (x.pull, own)]);
    net.add_sum_to_score(pairs.in_rows(factors));
}
