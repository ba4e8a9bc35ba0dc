// What `bayes_sums` hands to `bayes` for four coordinates: `sum q q^T` and `sum e q`.

struct Slot {
    curvature: mat4x4f,
    pull: vec4f,
}
