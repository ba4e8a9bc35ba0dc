// For kernels whose sample is an entry's (index, standardized value), and whose operand is that row of the other side.

alias Operands = OtherRow;

fn make_sample(task: Task, entry: Entry, key: u32) -> vec2u {
    return vec2u(entry.index, bitcast<u32>(standardize(entry.value)));
}

fn load_operands(sample: vec2u) -> Operands {
    return load_other_row(sample.x, params.sweep.other_row_count);
}
