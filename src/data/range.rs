//! The range of some values without their outliers, so that no slip of the finger sets a scale.

/// At most one value in this many, at each end, can be an outlier.
const RAREST: usize = 1000;
/// How far past the others a value may lie, as a share of their range: a lone one, and one of several.
const LONE_GAP: f32 = 0.2;
const SHARED_GAP: f32 = 1.5;
/// Among `n` values, wider gaps come by chance: up to this over the root of `n`.
const CHANCE_GAP: f32 = 20.0;

/// The least and the greatest of `values`, apart from a few that lie far beyond a gap. A heavy tail has no such gap.
pub(crate) fn usual_range(values: impl ExactSizeIterator<Item = f32> + Clone) -> (f32, f32) {
    let (count, suspects) = (values.len(), values.len().div_ceil(RAREST));
    let (min, max) = ends(values.clone());
    let is_common = |end: f32| values.clone().filter(|&value| value == end).nth(suspects).is_some();
    if is_common(min) && is_common(max) {
        return (min, max);
    }
    range_among(values.collect(), count)
}

/// Those of some `values` that may matter to the usual range of so many in all: the least and the greatest few.
pub(crate) fn tails(values: impl Iterator<Item = f32>, count: usize) -> Vec<f32> {
    let (mut values, few) = (Vec::from_iter(values), count.div_ceil(RAREST) + 1);
    if let Some(high) = values.len().checked_sub(few).filter(|&high| high > few) {
        values.select_nth_unstable_by(few, f32::total_cmp);
        values[few..].select_nth_unstable_by(high - few, f32::total_cmp);
        values.drain(few..high);
    }
    values
}

/// The [`usual_range`] of so many values, from at least their [`tails`].
pub(crate) fn range_among(mut values: Vec<f32>, count: usize) -> (f32, f32) {
    let (suspects, (min, max)) = (count.div_ceil(RAREST), ends(values.iter().copied()));
    if count < 2 * suspects + 2 {
        return (min, max);
    }
    let (low, &mut bottom, rest) = values.select_nth_unstable_by(suspects, f32::total_cmp);
    let (_, &mut top, high) = rest.select_nth_unstable_by(rest.len() - 1 - suspects, f32::total_cmp);
    if bottom == top {
        return (min, max);
    }
    let least_gap = CHANCE_GAP / (count as f32).sqrt();
    low.iter_mut().for_each(|value| *value = -*value);
    (-reach(low, -top, -bottom, least_gap), reach(high, bottom, top, least_gap))
}

fn ends(values: impl Iterator<Item = f32>) -> (f32, f32) {
    let widen =
        |(min, max): (f32, f32), value| (if value < min { value } else { min }, if value > max { value } else { max });
    values.fold((f32::MAX, f32::MIN), widen)
}

/// How far the `tail` above `top` goes before a gap.
fn reach(tail: &mut [f32], bottom: f32, mut top: f32, least_gap: f32) -> f32 {
    tail.sort_unstable_by(f32::total_cmp);
    for (at, &value) in tail.iter().enumerate() {
        let gap = if at + 1 == tail.len() { LONE_GAP } else { SHARED_GAP };
        if value - top > gap.max(least_gap) * (top - bottom) {
            break;
        }
        top = value;
    }
    top
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Key;

    fn stars_and(more: &[f32]) -> (f32, f32) {
        let values: Vec<f32> = (0..20_000).map(|at| (1 + at % 5) as f32).chain(more.iter().copied()).collect();
        usual_range(values.into_iter())
    }

    #[test]
    fn slips_are_outside_and_rare_levels_inside() {
        for slips in [&[55.0][..], &[7.0], &[-1e30, 1e30], &[99.0; 10], &[44.0, 55.0, 9999.0]] {
            assert_eq!(stars_and(slips), (1.0, 5.0), "{slips:?}");
        }
        assert_eq!(stars_and(&[0.0, 0.0, 5.5]), (0.0, 5.5));
        assert_eq!(usual_range([1.0, 2.0, 2.0, 3.0, 9.0].into_iter()), (1.0, 9.0));
    }

    #[test]
    fn a_heavy_tail_keeps_all_but_its_last_value_or_two() {
        for seed in 0..20 {
            let values: Vec<f32> = (0..50_000).map(|at| (2.0 * Key(seed).with(at).normal()).exp()).collect();
            let (_, max) = usual_range(values.iter().copied());
            assert!(values.iter().filter(|&&value| value > max).count() <= 2, "{seed}");
        }
    }
}
