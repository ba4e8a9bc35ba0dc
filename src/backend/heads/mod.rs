//! The neural heads. Each adds to a row's linear score a function of its fields' vectors.

mod dcn;
mod deepfm;
mod perceptron;
pub mod program;
mod xdeepfm;

use crate::base::choices::Kind;
use program::{Builder, Program};

/// The form and the sizes of a head.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Head {
    pub kind: Kind,
    pub fields: usize,
    pub factors: usize,
    /// The widths of the perceptron's hidden layers.
    pub layers: Vec<usize>,
}

impl Head {
    /// For so many `rows` at once. The weights do not depend on that.
    pub fn program(&self, rows: usize) -> Program {
        let mut net = Builder::new(self.fields * self.factors, rows);
        perceptron::add(&mut net, &self.layers);
        match self.kind {
            Kind::Deepfm => deepfm::add(&mut net, self.fields, self.factors),
            Kind::Dcn => dcn::add(&mut net),
            Kind::Xdeepfm => xdeepfm::add(&mut net, self.fields, self.factors),
            _ => {}
        }
        net.finish()
    }
}
