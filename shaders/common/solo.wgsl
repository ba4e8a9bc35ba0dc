// A team that needs no subgroups: its lanes share through workgroup memory.

struct InvocationIds {
    @builtin(local_invocation_index) local: u32,
}

fn thread_index(ids: InvocationIds) -> u32 {
    return ids.local;
}

fn team_fits(ids: InvocationIds) -> bool {
    return true;
}

var<workgroup> exchange: array<vec2u, GROUP>;

fn team_sum(value: f32) -> f32 {
    if LANES == 1u {
        return value;
    }
    exchange[thread].x = bitcast<u32>(value);
    workgroupBarrier();
    var sum = 0.0;
    for (var i = 0u; i < LANES; i++) {
        sum += bitcast<f32>(exchange[thread - lane + i].x);
    }
    workgroupBarrier();
    return sum;
}

// The value that one lane of the team has.
fn team_pick(value: vec2u, holder: u32) -> vec2u {
    if LANES == 1u {
        return value;
    }
    exchange[thread] = value;
    workgroupBarrier();
    let picked = exchange[thread - lane + holder];
    workgroupBarrier();
    return picked;
}
