// The sparse matrix as the host has it, and the tasks of `gpu/schedule.rs`.

struct Entry {
    index: u32,
    value: f32,
}

@group(1) @binding(2) var<storage, read> tasks: array<Task>;
@group(1) @binding(3) var<storage, read> entries: array<Entry>;

// The twin of `Scale::target`.
fn standardize(value: f32) -> f32 {
    let scale = params.sweep.scale;
    return (clamp(value, scale.lowest, scale.highest) - scale.mean) * scale.inverse_deviation;
}
