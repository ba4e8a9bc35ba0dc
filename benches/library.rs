//! Trains through the library, for the benchmark of the interfaces, and prints the seconds from the file to a saved model.
//!
//! Its arguments are the data, the model, the options as JSON, and for a feature model the target.

use std::time::Instant;

use gpumf::{Data, Device, ReadOptions, Runtime, Training};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [data, model, options, target @ ..] = &arguments[..] else {
        return Err("usage: library DATA MODEL OPTIONS [TARGET]".into());
    };
    let training = Training { options: serde_json::from_str(options)?, ..Training::default() };
    let read = ReadOptions { target: target.first().cloned(), ..ReadOptions::default() };

    let (start, runtime) = (Instant::now(), Runtime::default().device(Device::Cpu));
    training.run(Data::read([data], &read, &runtime)?, &runtime)?.save(model)?;
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
