// A feature's gradient over a piece of its rows: `sum e x U_f` in the words of its vectors, and
// `(sum e x, sum e x^2)` in the word after. Short pieces spread a feature that is in every row over the device.

struct Piece {
    field: u32,
    begin: u32,
    end: u32,
}

@group(1) @binding(0) var<storage, read> pieces: array<Piece>;
@group(1) @binding(1) var<storage, read> entries: array<Entry>;
@group(1) @binding(2) var<storage, read> contexts: array<vec4f>;
@group(1) @binding(3) var<storage, read> results: array<vec2f>;
@group(1) @binding(4) var<storage, read_write> slots: array<vec4f>;

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let piece = pieces[unit / (VECS + 1u)];
    let word = unit % (VECS + 1u);
    var sum = vec4f();
    for (var at = piece.begin; at < piece.end; at++) {
        let entry = entries[at];
        var term = vec4f(1.0, entry.value, 0.0, 0.0);
        if word != BIAS {
            term = contexts[context_of(entry.index, piece.field) + word];
        }
        // A head's contexts have the error in them.
        sum += select(results[entry.index].y, 1.0, word != BIAS && params.headed != 0u) * entry.value * term;
    }
    if in_bounds {
        slots[unit] = sum;
    }
    return Outcome(0.0, true);
}
