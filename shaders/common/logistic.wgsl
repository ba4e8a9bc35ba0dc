// Neither of these adds a small constant as a guard, since a driver's fast math may fold one away.

fn logistic(x: f32) -> f32 {
    return 1.0 / (1.0 + exp(clamp(-x, -80.0, 80.0)));
}

// `log(1 + exp(x))`
fn softplus(x: f32) -> f32 {
    return max(x, 0.0) + log(1.0 + exp(-abs(x)));
}
