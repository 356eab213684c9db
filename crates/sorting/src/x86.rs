//! The lanes of AVX2 and AVX-512. Keys of either width move as 32-bit words.

use std::arch::x86_64::{__m256i, __m512i};

use bytemuck::cast;
use pulp::x86::{V3, V4};

use crate::lanes::{Key, Lanes};

/// For each choice among four or eight lanes, the order of their eight parts that puts the chosen ones in front.
static FOURS: [[u8; 8]; 16] = chosen_first();
static EIGHTS: [[u8; 8]; 256] = chosen_first();

const fn chosen_first<const CHOICES: usize>() -> [[u8; 8]; CHOICES] {
    let (mut orders, width, mut choice) = ([[0; 8]; CHOICES], 8 / CHOICES.ilog2() as usize, 0);
    while choice < CHOICES {
        let (mut next, mut part) = ([choice.count_ones() as usize * width, 0], 0);
        while part < 8 {
            let place = &mut next[choice >> (part / width) & 1];
            orders[choice][*place] = part as u8;
            (*place, part) = (*place + 1, part + 1);
        }
        choice += 1;
    }
    orders
}

/// For each 32-bit word, `value` of its lane and of its place within that.
#[inline(always)]
fn words<T, const WORDS: usize>(value: impl Fn(usize, usize) -> usize) -> [u32; WORDS] {
    let (mut words, width) = ([0; WORDS], size_of::<T>() / 4);
    for (position, word) in words.iter_mut().enumerate() {
        *word = value(position / width, position % width) as u32;
    }
    words
}

#[inline(always)]
fn sources<T, const WORDS: usize>(source: impl Fn(usize) -> usize) -> [u32; WORDS] {
    words::<T, WORDS>(|lane, word| source(lane) * size_of::<T>() / 4 + word)
}

#[inline(always)]
fn mask<T, const WORDS: usize>(holds: impl Fn(usize) -> bool) -> [u32; WORDS] {
    words::<T, WORDS>(|lane, _| usize::from(holds(lane)).wrapping_neg())
}

impl<T: Key> Lanes<T> for V3 {
    type Vector = __m256i;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.vectorize(work)
    }

    #[inline(always)]
    fn ordered(self, x: __m256i, y: __m256i) -> [__m256i; 2] {
        let avx2 = self.avx2;
        if size_of::<T>() == 4 {
            return [avx2._mm256_min_epi32(x, y), avx2._mm256_max_epi32(x, y)];
        }
        let swapped = avx2._mm256_cmpgt_epi64(x, y);
        [avx2._mm256_blendv_epi8(x, y, swapped), avx2._mm256_blendv_epi8(y, x, swapped)]
    }

    #[inline(always)]
    fn permute(self, x: __m256i, source: impl Fn(usize) -> usize) -> __m256i {
        self.avx2._mm256_permutevar8x32_epi32(x, cast(sources::<T, 8>(source)))
    }

    #[inline(always)]
    fn blend(self, x: __m256i, y: __m256i, takes_second: impl Fn(usize) -> bool) -> __m256i {
        self.avx2._mm256_blendv_epi8(x, y, cast(mask::<T, 8>(takes_second)))
    }

    #[inline(always)]
    fn split(self, x: __m256i, pivot: __m256i) -> (__m256i, usize) {
        let V3 { avx, avx2, .. } = self;
        let (below, orders) = match size_of::<T>() {
            4 => (avx._mm256_movemask_ps(cast(avx2._mm256_cmpgt_epi32(pivot, x))), &EIGHTS[..]),
            _ => (avx._mm256_movemask_pd(cast(avx2._mm256_cmpgt_epi64(pivot, x))), &FOURS[..]),
        };
        let order = avx2._mm256_cvtepu8_epi32(cast([orders[below as usize], [0; 8]]));
        (avx2._mm256_permutevar8x32_epi32(x, order), below.count_ones() as usize)
    }
}

impl<T: Key> Lanes<T> for V4 {
    type Vector = __m512i;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        self.vectorize(work)
    }

    #[inline(always)]
    fn ordered(self, x: __m512i, y: __m512i) -> [__m512i; 2] {
        let avx = self.avx512f;
        match size_of::<T>() {
            4 => [avx._mm512_min_epi32(x, y), avx._mm512_max_epi32(x, y)],
            _ => [avx._mm512_min_epi64(x, y), avx._mm512_max_epi64(x, y)],
        }
    }

    #[inline(always)]
    fn permute(self, x: __m512i, source: impl Fn(usize) -> usize) -> __m512i {
        self.avx512f._mm512_permutexvar_epi32(cast(sources::<T, 16>(source)), x)
    }

    #[inline(always)]
    fn blend(self, x: __m512i, y: __m512i, takes_second: impl Fn(usize) -> bool) -> __m512i {
        let (avx, mask) = (self.avx512f, cast(mask::<T, 16>(takes_second)));
        avx._mm512_mask_blend_epi32(avx._mm512_test_epi32_mask(mask, mask), x, y)
    }

    #[inline(always)]
    fn split(self, x: __m512i, pivot: __m512i) -> (__m512i, usize) {
        let avx = self.avx512f;
        if size_of::<T>() == 4 {
            let below = avx._mm512_cmplt_epi32_mask(x, pivot);
            let rest = Lanes::<T>::permute(self, avx._mm512_maskz_compress_epi32(!below, x), |lane| 15 - lane);
            return (avx._mm512_mask_compress_epi32(rest, below, x), below.count_ones() as usize);
        }
        let below = avx._mm512_cmplt_epi64_mask(x, pivot);
        let order = avx._mm512_cvtepu8_epi64(cast([EIGHTS[usize::from(below)], [0; 8]]));
        (avx._mm512_permutexvar_epi64(order, x), below.count_ones() as usize)
    }
}
