// The counter-based generator; the twin of `Key` in `src/random.rs`.

fn derive_key(key: u32, counter: u32) -> u32 {
    var x = key + (counter + 1u) * 0x9E3779B9u;
    x = (x ^ (x >> 16u)) * 0x85EBCA6Bu;
    x = (x ^ (x >> 13u)) * 0xC2B2AE35u;
    return x ^ (x >> 16u);
}

fn unit_interval(key: u32) -> f32 {
    return (f32(key >> 9u) + 0.5) / 8388608.0;
}

fn normal(key: u32) -> f32 {
    let angle = 6.2831853 * (unit_interval(derive_key(key, 0u)) - 0.5);
    // An approximate logarithm can come out above zero just below 1.
    return sqrt(max(-2.0 * log(unit_interval(key)), 0.0)) * cos(angle);
}
