// A team of LANES neighbouring lanes in one subgroup.

struct InvocationIds {
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
}

// Where this team starts in its subgroup.
var<private> first_subgroup_lane: u32;

// Subgroups need not follow the local index, so a lane's identity comes from its subgroup.
fn thread_index(ids: InvocationIds) -> u32 {
    first_subgroup_lane = ids.subgroup_lane / LANES * LANES;
    return ids.subgroup * ids.size + ids.subgroup_lane;
}

fn team_fits(ids: InvocationIds) -> bool {
    return ids.size >= LANES;
}

fn team_sum(value: f32) -> f32 {
    var sum = value;
    if LANES > 1u { sum += subgroupShuffleXor(sum, 1u); }
    if LANES > 2u { sum += subgroupShuffleXor(sum, 2u); }
    if LANES > 4u { sum += subgroupShuffleXor(sum, 4u); }
    if LANES > 8u { sum += subgroupShuffleXor(sum, 8u); }
    if LANES > 16u { sum += subgroupShuffleXor(sum, 16u); }
    return sum;
}

// The value that one lane of the team has.
fn team_pick(value: vec2u, holder: u32) -> vec2u {
    return subgroupShuffle(value, first_subgroup_lane + holder);
}
