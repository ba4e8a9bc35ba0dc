// Bayesian personalized ranking: a step on a seen item i against a sampled unseen item j.
//
//     e = 1 / (1 + exp(b_i - b_j + p . (q_i - q_j)))
//     p += g (e (q_i - q_j) - l p)      q_i += g (e p - l q_i)      q_j += g (-e p - l q_j)
//
// A sample is (i, j). Each lane draws j for its own entry, so the searches of a batch run in parallel.

const NO_ITEM = 0xFFFFFFFFu;

struct Operands {
    seen: OtherRow,
    unseen: OtherRow,
}

fn has_seen(task: Task, item: u32) -> bool {
    var first = task.row_begin;
    for (var count = task.row_length; count > 1u; count -= count / 2u) {
        if entries[first + count / 2u].index <= item {
            first += count / 2u;
        }
    }
    return entries[first].index == item;
}

fn make_sample(task: Task, entry: Entry, key: u32) -> vec2u {
    var unseen = NO_ITEM;
    for (var draw = 0u; draw < BPR_DRAWS && unseen == NO_ITEM; draw++) {
        let item = derive_key(key, draw) % params.sweep.other_row_count;
        unseen = select(item, NO_ITEM, has_seen(task, item));
    }
    return vec2u(entry.index, unseen);
}

fn load_operands(sample: vec2u) -> Operands {
    let row_count = params.sweep.other_row_count;
    return Operands(load_other_row(sample.x, row_count), load_other_row(min(sample.y, row_count - 1u), row_count));
}

fn visit(sample: vec2u, operands: ptr<function, Operands>, key: u32, is_active: bool) -> f32 {
    var seen = (*operands).seen;
    var unseen = (*operands).unseen;
    var seen_factors = unpack_factors(&seen);
    var unseen_factors = unpack_factors(&unseen);
    let seen_score = multiply_own_row(&seen_factors) + get_lane_bias(&seen);
    let margin = team_sum(seen_score - multiply_own_row(&unseen_factors) - get_lane_bias(&unseen));
    let error = logistic(-margin);
    if is_active && sample.y != NO_ITEM {
        step_other_row(&seen, &seen_factors, error, 1.0, key);
        step_other_row(&unseen, &unseen_factors, -error, 0.0, key);
        for (var quad = 0u; quad < LANE_QUADS; quad++) {
            own_factors[quad] = own_decays.x * own_factors[quad] + own_rates.x * error * (seen_factors[quad] - unseen_factors[quad]);
        }
    }
    return select(0.0, softplus(-margin), sample.y != NO_ITEM);
}
