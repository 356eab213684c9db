//! What sorting asks of an instruction set.
//!
//! Whatever calls these methods must be inlined into [`Lanes::enter`], where alone the instructions are enabled. Without
//! optimisation that would only make vast stack frames.

use bytemuck::Pod;

/// `i32` or `i64`.
pub(crate) trait Key: Pod + Ord + Send + Sync + Into<i64> {
    const MAX: Self;

    fn successor(self) -> Option<Self>;
}

impl Key for i32 {
    const MAX: i32 = i32::MAX;

    fn successor(self) -> Option<i32> {
        self.checked_add(1)
    }
}

impl Key for i64 {
    const MAX: i64 = i64::MAX;

    fn successor(self) -> Option<i64> {
        self.checked_add(1)
    }
}

/// Proof that the processor has some vectors of keys.
pub(crate) trait Lanes<T: Key>: Copy {
    type Vector: Pod;
    const COUNT: usize = size_of::<Self::Vector>() / size_of::<T>();

    /// Runs `work` with the instructions enabled.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;

    /// The lesser and the greater of each lane.
    fn ordered(self, x: Self::Vector, y: Self::Vector) -> [Self::Vector; 2];

    /// Lane `i` takes lane `source(i)`.
    fn permute(self, x: Self::Vector, source: impl Fn(usize) -> usize) -> Self::Vector;

    /// Lane `i` is that of `y` if `takes_second(i)`, and otherwise that of `x`.
    fn blend(self, x: Self::Vector, y: Self::Vector, takes_second: impl Fn(usize) -> bool) -> Self::Vector;

    /// `x` with its keys below the pivot in front, and how many those are.
    fn split(self, x: Self::Vector, pivot: Self::Vector) -> (Self::Vector, usize);
}

/// One key at a time, without branches.
#[derive(Clone, Copy)]
pub(crate) struct Single;

impl<T: Key> Lanes<T> for Single {
    type Vector = T;

    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn ordered(self, x: T, y: T) -> [T; 2] {
        [x.min(y), x.max(y)]
    }

    fn permute(self, x: T, _: impl Fn(usize) -> usize) -> T {
        x
    }

    fn blend(self, x: T, y: T, takes_second: impl Fn(usize) -> bool) -> T {
        if takes_second(0) { y } else { x }
    }

    fn split(self, x: T, pivot: T) -> (T, usize) {
        (x, usize::from(x < pivot))
    }
}

/// Evaluates an expression with the widest lanes that this processor has.
macro_rules! with_lanes {
    ($lanes:ident => $work:expr) => {
        'widest: {
            #[cfg(target_arch = "x86_64")]
            if let Some($lanes) = pulp::x86::V4::try_new() {
                break 'widest $work;
            } else if let Some($lanes) = pulp::x86::V3::try_new() {
                break 'widest $work;
            }
            let $lanes = $crate::lanes::Single;
            break 'widest $work;
        }
    };
}
pub(crate) use with_lanes;
