// The partial sums that tasks leave, a row of a factor table each.

@group(1) @binding(0) var<storage, read> first_slots: array<u32>;
@group(1) @binding(1) var<storage, read> slots: array<vec4f>;

// Whether the driver has let every loop of `sum_slots` run to its end.
var<private> are_sums_complete: bool = true;

// Adds up one quad of the slots of `row`, in a fixed order.
fn sum_slots(row: u32, quad: u32) -> vec4f {
    var sum = vec4f();
    var slot = first_slots[row];
    let end = first_slots[row + 1u];
    // Four independent loads per trip shorten the longest rows, for which the whole dispatch waits.
    for (; slot + 4u <= end; slot += 4u) {
        let offset = slot * STRIDE + quad;
        sum += (slots[offset] + slots[offset + STRIDE]) + (slots[offset + 2u * STRIDE] + slots[offset + 3u * STRIDE]);
    }
    for (; slot < end; slot++) {
        sum += slots[slot * STRIDE + quad];
    }
    are_sums_complete &= slot == end;
    return sum;
}
