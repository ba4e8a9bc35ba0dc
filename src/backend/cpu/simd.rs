//! Vector arithmetic on padded rows.

use fearless_simd::{f32x16, prelude::*};

use crate::matrix::{Chunk, Dense};

/// Calls `kernel::<S, W>(simd, ...)` at a SIMD level, with common row widths as the constant `W`.
/// Other widths get `W = 0`; see [`width`].
macro_rules! specialize {
    ($level:expr, $width:expr, $kernel:ident($($argument:expr),*)) => {
        fearless_simd::dispatch!($level, simd => match $width {
            1 => $kernel::<_, 1>(simd, $($argument),*),
            2 => $kernel::<_, 2>(simd, $($argument),*),
            3 => $kernel::<_, 3>(simd, $($argument),*),
            4 => $kernel::<_, 4>(simd, $($argument),*),
            6 => $kernel::<_, 6>(simd, $($argument),*),
            8 => $kernel::<_, 8>(simd, $($argument),*),
            16 => $kernel::<_, 16>(simd, $($argument),*),
            _ => $kernel::<_, 0>(simd, $($argument),*),
        })
    };
}
pub(super) use specialize;

/// The row width as a constant where there is one, so that loops over a row unroll.
#[inline(always)]
pub fn width<const W: usize>(actual: usize) -> usize {
    if W == 0 { actual } else { W }
}

#[inline(always)]
pub fn row<const W: usize>(matrix: &Dense, index: u32) -> &[Chunk] {
    let width = width::<W>(matrix.width());
    let start = index as usize * width;
    &matrix.chunks()[start..start + width]
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, chunk: &Chunk) -> f32x16<S> {
    f32x16::load_array_ref(simd, &chunk.0)
}

#[inline(always)]
pub fn store<S: Simd>(value: f32x16<S>, chunk: &mut Chunk) {
    value.store_array(&mut chunk.0);
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[Chunk], b: &[Chunk]) -> f32 {
    let mut sum = load(simd, &a[0]) * load(simd, &b[0]);
    for (a, b) in a[1..].iter().zip(&b[1..]) {
        sum = load(simd, a).mul_add(load(simd, b), sum);
    }
    sum.reduce_sum()
}

/// `y = keep * y + step * x`
#[inline(always)]
pub fn blend<S: Simd>(simd: S, keep: f32, y: &mut [Chunk], step: f32, x: &[Chunk]) {
    for (y, x) in y.iter_mut().zip(x) {
        store(load(simd, x).mul_add(step, load(simd, y) * keep), y);
    }
}

/// Starts loading `items[start..start + count]` into the cache. The range need not exist.
#[inline(always)]
pub fn prefetch<T>(items: &[T], start: usize, count: usize) {
    #[cfg(target_arch = "x86_64")]
    for at in 0..count {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is a hint, which neither reads nor faults at any address.
        unsafe { _mm_prefetch(items.as_ptr().wrapping_add(start + at).cast(), _MM_HINT_T0) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (items, start, count);
}

/// `-sum ln(chance)`, with one logarithm for many factors.
pub fn log_loss(chances: &[f32]) -> f64 {
    let product = |run: &[f32]| run.iter().map(|&chance| f64::from(chance) + 1e-9).product::<f64>();
    -chances.chunks(32).map(|run| product(run).ln()).sum::<f64>()
}

/// `e^x` to about six digits, inlined: a call would spill every vector register.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    const ROUNDER: f32 = 12_582_912.0;
    let power = x.clamp(-80.0, 80.0) * std::f32::consts::LOG2_E;
    let shifted = power + ROUNDER;
    let f = power - (shifted - ROUNDER);
    let f2 = f * f;
    let fraction =
        (1.0 + std::f32::consts::LN_2 * f) + f2 * ((0.240_222 + 0.055_504 * f) + f2 * (0.009_671 + 0.001_339 * f));
    fraction * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}
