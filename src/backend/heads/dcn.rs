//! The cross layers of DCN-V2, each of which raises the degree in the input `x0` by one:
//!
//! ```text
//! x' = x0 * (W x + b) + x        score += w . x
//! ```

use super::program::{Builder, Matrix, Op};

const LAYERS: usize = 2;

pub fn add(net: &mut Builder) {
    let (x0, mut x) = (net.input, net.input);
    let (rows, columns) = (x0.values.rows, x0.values.columns);
    let (ones, each) = (net.ones(columns).by([0; 3]), |matrix: Matrix| matrix.by([1, 0, 0]));
    for _ in 0..LAYERS {
        let (y, next) = (net.affine(x, rows, 1.0), net.node(rows, columns));
        let forward =
            [(next.values, Op::times(each(x0.values), each(y.values))), (next.values, Op::times(each(x.values), ones))];
        let backward = [
            (y.pull, Op::times(each(next.pull), each(x0.values))),
            (x0.pull, Op::times(each(next.pull), each(y.values))),
            (x.pull, Op::times(each(next.pull), ones)),
        ];
        net.formula(&forward, &backward);
        x = next;
    }
    net.add_linear(net.score, x, 1.0);
}
