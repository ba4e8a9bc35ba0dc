// The entry point of every kernel. A team of LANES invocations runs one unit of work, and each workgroup
// reports its loss and how many units it finished, so that the host notices a driver that cut a dispatch short.
//
// The host puts the layout constants (`Layout::constants`) and the kernel's `Params` in front of this file.

struct Launch {
    first: u32,
    end: u32,
    // Where this dispatch's reports start in `workgroup_results`.
    workgroup_results: u32,
}

struct Outcome {
    loss: f32,
    finished: bool,
}

@group(0) @binding(0) var<uniform> launch: Launch;
@group(0) @binding(1) var<uniform> params: Params;
@group(0) @binding(2) var<storage, read_write> workgroup_results: array<vec2f>;

const TEAMS = GROUP / LANES;

var<workgroup> reports: array<vec2f, TEAMS>;
// The first unit of this workgroup. Values derived from it alone are uniform, so barriers may depend on them.
var<private> group_first_unit: u32;
var<private> thread: u32;
var<private> lane: u32;

@compute @workgroup_size(GROUP)
fn main(@builtin(workgroup_id) group: vec3u, ids: InvocationIds) {
    thread = thread_index(ids);
    lane = thread % LANES;
    group_first_unit = launch.first + group.x * TEAMS;
    let unit = group_first_unit + select(thread / LANES, 0u, TEAMS == 1u);
    // Spare teams go through the motions with their writes masked, which keeps shuffles and the barrier uniform.
    let in_bounds = unit < launch.end;
    let outcome = run(min(unit, launch.end - 1u), in_bounds);

    if lane == 0u {
        reports[thread / LANES] = select(vec2f(), vec2f(outcome.loss, 1.0), in_bounds && outcome.finished && team_fits(ids));
    }
    workgroupBarrier();
    if TEAMS > 16u {
        if ids.local < 16u {
            reports[ids.local] = sum_reports(ids.local, TEAMS, 16u);
        }
        workgroupBarrier();
    }
    if ids.local == 0u {
        workgroup_results[launch.workgroup_results + group.x] = sum_reports(0u, min(TEAMS, 16u), 1u);
    }
}

fn sum_reports(first: u32, end: u32, step: u32) -> vec2f {
    var total = vec2f();
    for (var i = first; i < end; i += step) {
        total += reports[i];
    }
    return total;
}
