// The (vector, bias) penalties of a whole row with `entry_count` entries.
fn get_penalties(entry_count: f32) -> vec2f {
    let penalties = params.penalties;
    return vec2f(penalties.per_entry, penalties.bias_per_entry) * entry_count + vec2f(penalties.per_row, penalties.bias_per_row);
}
