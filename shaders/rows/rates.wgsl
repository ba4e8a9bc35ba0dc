// The (vector, bias) learning rates.
fn get_rates() -> vec2f {
    return vec2f(params.rate, params.bias_rate);
}

// What one step at `rates` leaves of the (vector, bias) of a row with `1 / inverse_count` entries.
fn get_decays(rates: vec2f, inverse_count: f32) -> vec2f {
    let penalties = params.penalties;
    let per_row = vec2f(penalties.per_row, penalties.bias_per_row);
    return 1.0 - rates * (vec2f(penalties.per_entry, penalties.bias_per_entry) + per_row * inverse_count);
}
