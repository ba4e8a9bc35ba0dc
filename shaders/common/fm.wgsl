// The feature models of `src/backend/fm.rs`. A feature's row is VECS words, then a word with its weight and
// a word with the number of examples that have it. Without a head, `params.words` of those words are for each field.
//
// A row's context `U_f` is what a feature of field f meets in that row: `T_gf` for each g, or with a head, first the
// field's own vector and then the pull on it.

struct Entry {
    index: u32,
    value: f32,
}

const BIAS = VECS;
const COUNTS = VECS + 1u;

// Where the context of a row and field starts.
fn context_of(row: u32, field: u32) -> u32 {
    return (row * params.fields + field) * VECS;
}

// The weighted (error, loss) of a score, given (label, weight).
fn judge(score: f32, label: vec2f) -> vec2f {
    if params.logistic == 0u {
        return label.y * (label.x - score) * vec2f(1.0, label.x - score);
    }
    let error = label.x - logistic(score);
    return label.y * vec2f(error, -log(max(1.0 - abs(error), 1e-9)));
}
