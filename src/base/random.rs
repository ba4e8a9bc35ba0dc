//! Random numbers. Kernels use a counter-based generator, so that a draw depends only on what it is for and
//! not on the thread or device that makes it. `shaders/common/random.wgsl` is its twin.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, TAU};

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

/// The sequential generator, for shuffles and other work on the host.
pub(crate) type Rng = Xoshiro256PlusPlus;

/// Names a stream of random numbers. Independent streams branch off it with [`Key::with`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key(pub u32);

impl Key {
    pub fn new(seed: u64, purpose: &str) -> Self {
        let key = Self(0).with(seed as u32).with((seed >> 32) as u32);
        purpose.bytes().fold(key, |key, byte| key.with(byte.into()))
    }

    /// The stream for one epoch, row, factor and so on.
    #[inline(always)]
    pub fn with(self, counter: u32) -> Self {
        let x = self.0.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9E37_79B9));
        let x = (x ^ x >> 16).wrapping_mul(0x85EB_CA6B);
        let x = (x ^ x >> 13).wrapping_mul(0xC2B2_AE35);
        Self(x ^ x >> 16)
    }

    /// Uniform in the open interval (0, 1).
    #[inline(always)]
    pub fn uniform(self) -> f32 {
        ((self.0 >> 9) as f32 + 0.5) / (1 << 23) as f32
    }

    /// Uniform in `0..count`.
    #[inline(always)]
    pub fn below(self, count: usize) -> usize {
        ((u64::from(self.0) * count as u64) >> 32) as usize
    }

    /// Standard normal, by the Box-Muller transform.
    #[inline(always)]
    pub fn normal(self) -> f32 {
        (-2.0 * ln(self.uniform())).sqrt() * cos(TAU * (self.with(0).uniform() - 0.5))
    }

    pub fn rng(self) -> Rng {
        Rng::seed_from_u64(self.0.into())
    }
}

// The standard library's functions are calls, which would keep a run of draws from using SIMD lanes.

/// For a positive normal number, by the series of `2 atanh` on its mantissa.
#[inline(always)]
pub(crate) fn ln(x: f32) -> f32 {
    let exponent = (x.to_bits() as i32).wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let square = s * s;
    exponent as f32 * LN_2 + s * (2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0))))
}

/// For an angle from -pi to pi, by the series of the sine.
#[inline(always)]
fn cos(angle: f32) -> f32 {
    let x = FRAC_PI_2 - angle.abs();
    let term = |divisor: f32, rest: f32| 1.0 - x * x * (1.0 / divisor) * rest;
    x * term(6.0, term(20.0, term(42.0, term(72.0, term(110.0, 1.0)))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normal_draws_follow_the_textbook_transform() {
        for key in (0..100_000).map(|counter| Key(9).with(counter)) {
            let exact = (-2.0 * key.uniform().ln()).sqrt() * (TAU * (key.with(0).uniform() - 0.5)).cos();
            assert!((key.normal() - exact).abs() < 1e-5, "{key:?}");
        }
    }
}
