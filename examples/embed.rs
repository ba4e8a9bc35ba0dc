//! A program with a GPU device of its own lends it to gpumf, and works on plain arrays.
//!
//! Run it with `cargo run --example embed`.

use std::sync::Arc;

use gpumf::{Csr, LeastSquares, Model, Options, Ratings, Request, Runtime, Side, Vectors, wgpu};

const FACTORS: usize = 8;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    device.on_uncaptured_error(Arc::new(|error| eprintln!("the program's own handler: {error}")));
    let runtime = Runtime::default().on_wgpu(device, queue);

    // Even users click most of the even items, and odd users most of the odd ones.
    let pairs = (0..100).flat_map(|user| (0..40).map(move |item| (user, item)));
    let clicks = pairs.filter(|(user, item)| user % 2 == item % 2 && (user / 2 + item / 2) % 5 != 0);
    let clicks = Ratings::from_triplets(clicks.map(|(user, item)| (user, item, 1.0)), (100, 40))?;
    let options = Options { factors: Some(FACTORS), regularization: Some(20.0), ..Options::default() };
    let model = Model::fit(clicks, &options, &runtime)?;

    let lists = model.recommend(&["0"], &Request { n: 3, ..Request::default() }, &runtime)?;
    println!("user 0 gets {:?}", lists[0].entries.iter().map(|entry| entry.id).collect::<Vec<_>>());

    // Row j of the factors is item j, so a visitor's clicks can be solved for by index.
    let items = model.vectors(Side::Items);
    let visit = Csr { starts: &[0, 2], indices: &[1, 3], values: &[1.0, 1.0], columns: 40 };
    let problem = LeastSquares { confidence: Some(10.0), row_regularization: 20.0, ..LeastSquares::default() };
    let visitor = gpumf::solve_rows(visit, Vectors { values: &items, factors: FACTORS }, &problem, &runtime)?;
    let score = |item: usize| items[item * FACTORS..].iter().zip(&visitor).map(|(q, p)| q * p).sum::<f32>();
    println!("a visitor to items 1 and 3 scores item 5 at {:.2} and item 6 at {:.2}", score(5), score(6));
    Ok(())
}
