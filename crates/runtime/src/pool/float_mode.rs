//! A thread's floating-point mode: how it rounds, and whether it flushes subnormal numbers to zero.

/// The control bits, which a host such as PyTorch may have changed on the thread that calls a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct FloatMode(pub u64);

impl FloatMode {
    pub fn current() -> FloatMode {
        FloatMode(register::read())
    }

    /// Makes this the calling thread's mode.
    pub fn adopt(self) {
        if self != FloatMode::current() {
            // SAFETY: some thread is in this mode already, and a worker computes floats only in generated code.
            unsafe { register::write(self.0) };
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    /// These bits of MXCSR only record which exceptions have occurred.
    const STATUS: u32 = 0x3f;

    pub fn read() -> u64 {
        let mut bits = 0_u32;
        // SAFETY: it stores four bytes in `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        (bits & !STATUS).into()
    }

    pub unsafe fn write(bits: u64) {
        // SAFETY: it reads the four low bytes of `bits`, for which the caller vouches.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack, readonly)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub fn read() -> u64 {
        let bits;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nomem, nostack, preserves_flags)) };
        bits
    }

    pub unsafe fn write(bits: u64) {
        // SAFETY: the caller vouches for the bits.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack, preserves_flags)) };
    }
}

/// No code is generated for other processors, so no worker runs there.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod register {
    pub fn read() -> u64 {
        0
    }

    pub unsafe fn write(_: u64) {}
}
