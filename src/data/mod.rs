//! Data sets in memory.

mod arrays;
mod biases;
mod dates;
mod encoder;
mod examples;
mod generate;
mod interactions;
mod labels;
mod mapping;
mod origin;
mod range;
mod ratings;
mod roles;
mod scale;
mod split;
mod timeline;

pub use arrays::Csr;
pub(crate) use biases::{fit_biases, mean_of};
pub(crate) use dates::Moment;
pub(crate) use encoder::{Encoded, Encoder};
pub use examples::Examples;
pub(crate) use examples::{Column, Features, Role};
pub use generate::Shape;
pub(crate) use interactions::Interactions;
pub(crate) use labels::Labels;
pub(crate) use mapping::Mapping;
pub use origin::{DateOrder, EventWeight};
pub(crate) use origin::{Origin, Placed, Schema};
pub(crate) use range::usual_range;
pub use ratings::Ratings;
pub(crate) use ratings::{Indexed, Times, check_id, check_value};
pub(crate) use scale::scale_of;
pub use split::Split;
pub(crate) use split::{fold_of, held_rows};
pub(crate) use timeline::{Span, Timeline};
