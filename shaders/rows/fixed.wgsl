// The other side, read only.

const SHARED = false;

@group(1) @binding(0) var<storage, read> other: array<vec4u>;

fn step_other_row(row: ptr<function, OtherRow>, factors: ptr<function, LaneQuads>, error: f32, step_count: f32, key: u32) {}
