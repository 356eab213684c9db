//! Where and how programs run.
//!
//! Each setting comes from the first of these that gives it: the innermost [`Settings::scope`] on this thread, the
//! last [`Settings::install`], its environment variable as it was on first use, and its default.

use std::cell::RefCell;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, PoisonError, RwLock};
use std::{env, fmt, fs, thread};

/// The most threads that a program may be given.
pub const MAX_THREADS: usize = 1024;

/// A setting that is malformed or cannot be met.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// A value that the setting does not take.
    #[error("{setting} must be {expected}, not `{given}`")]
    Malformed {
        /// The setting's environment variable.
        setting: &'static str,
        /// The values that it takes.
        expected: String,
        /// The value that it was given.
        given: String,
    },
    /// The cache directory cannot be found or made.
    #[error("cannot make the cache directory: {0}; set EINLOOM_CACHE_DIR to a folder that can be written")]
    CacheDirectory(String),
}

macro_rules! choices {
    ($(#[$meta:meta])* $enum:ident $setting:literal { $($(#[$own:meta])* $variant:ident $name:literal $doc:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $enum {
            $(#[doc = $doc] $(#[$own])* $variant,)*
        }

        impl $enum {
            /// Every choice.
            pub const ALL: &[$enum] = &[$($enum::$variant),*];

            /// The word for it in its setting.
            pub fn name(self) -> &'static str {
                match self { $($enum::$variant => $name,)* }
            }
        }

        impl FromStr for $enum {
            type Err = SettingsError;

            fn from_str(text: &str) -> Result<$enum, SettingsError> {
                match text.to_ascii_lowercase().as_str() {
                    $($name => Ok($enum::$variant),)*
                    _ => {
                        let expected = format!("one of {}", [$($name),*].join(", "));
                        Err(SettingsError::Malformed { setting: $setting, expected, given: text.into() })
                    }
                }
            }
        }

        impl fmt::Display for $enum {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

choices! {
    /// What runs programs.
    Device "EINLOOM_DEVICE" {
        Cpu "cpu" "Code generated for this processor.",
        Reference "reference" "The slow interpreter that every other device is tested against.",
        Wgpu "wgpu" "A GPU, through WebGPU.",
        Cuda "cuda" "An NVIDIA GPU.",
    }
}

impl Device {
    /// Whether it has memory of its own, apart from the host's.
    pub fn is_gpu(self) -> bool {
        matches!(self, Device::Wgpu | Device::Cuda)
    }
}

choices! {
    /// The instruction set of generated CPU code.
    Isa "EINLOOM_ISA" {
        Avx2 "avx2" "x86-64 with AVX2, FMA and F16C.",
        Avx512 "avx512" "x86-64 with AVX-512.",
        Portable "portable" "128-bit vectors, on any processor.",
    }
}

choices! {
    /// How much rounding a product or a convolution may add for the sake of speed. At each, NaN and infinity spread as in
    /// a plain sum, and a zero weight contributes nothing.
    #[derive(Default)]
    Precision "EINLOOM_PRECISION" {
        Highest "highest" "Plain sums of products, in some order.",
        #[default]
        Default "default" "Also Winograd's transform, on data for which it rounds about as a plain sum does.",
        Fast "fast" "Also Winograd's transform, however widely the data ranges, and on `cuda`, factors rounded to TF32 or `bf16`.",
        Ordered "ordered" "Plain sums, in an order that follows from their own length. A row then has the same bits in any batch.",
    }
}

/// Choices that take the place of the environment's.
///
/// ```
/// # use einloom_core::settings::{self, Settings};
/// assert_eq!(Settings::new().threads(3).scope(settings::threads), Ok(3));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "settings take effect through `install` or `scope`"]
pub struct Settings {
    threads: Option<usize>,
    device: Option<Device>,
    isa: Option<Isa>,
    cache_dir: Option<PathBuf>,
    tune: Option<bool>,
    schedule: Option<usize>,
    check: Option<bool>,
    precision: Option<Precision>,
}

static INSTALLED: RwLock<Settings> = RwLock::new(Settings::new());

/// Whether the API has ever been given a `check`. Until then, asking for it, as every op does, takes no lock.
static CHECK_GIVEN: AtomicBool = AtomicBool::new(false);

thread_local! {
    static SCOPED: RefCell<Settings> = const { RefCell::new(Settings::new()) };
}

impl Settings {
    /// Settings that change nothing.
    pub const fn new() -> Settings {
        Settings {
            threads: None,
            device: None,
            isa: None,
            cache_dir: None,
            tune: None,
            schedule: None,
            check: None,
            precision: None,
        }
    }

    /// The counterpart of `EINLOOM_THREADS`.
    pub fn threads(self, threads: usize) -> Settings {
        Settings { threads: Some(threads), ..self }
    }

    /// The counterpart of `EINLOOM_DEVICE`.
    pub fn device(self, device: Device) -> Settings {
        Settings { device: Some(device), ..self }
    }

    /// The counterpart of `EINLOOM_ISA`.
    pub fn isa(self, isa: Isa) -> Settings {
        Settings { isa: Some(isa), ..self }
    }

    /// The counterpart of `EINLOOM_CACHE_DIR`.
    pub fn cache_dir(self, directory: impl Into<PathBuf>) -> Settings {
        Settings { cache_dir: Some(directory.into()), ..self }
    }

    /// The counterpart of `EINLOOM_TUNE`.
    pub fn tune(self, tune: bool) -> Settings {
        Settings { tune: Some(tune), ..self }
    }

    /// The counterpart of `EINLOOM_SCHEDULE`.
    pub fn schedule(self, candidate: usize) -> Settings {
        Settings { schedule: Some(candidate), ..self }
    }

    /// The counterpart of `EINLOOM_CHECK`. It applies to the ops that are called meanwhile, wherever they are evaluated.
    pub fn check(self, check: bool) -> Settings {
        CHECK_GIVEN.store(true, Ordering::Relaxed);
        Settings { check: Some(check), ..self }
    }

    /// The counterpart of `EINLOOM_PRECISION`. It applies to the products and convolutions that are called or imported
    /// meanwhile, wherever they are evaluated.
    pub fn precision(self, precision: Precision) -> Settings {
        Settings { precision: Some(precision), ..self }
    }

    /// Applies these choices to the whole process, from now on.
    pub fn install(self) {
        let mut installed = INSTALLED.write().unwrap_or_else(PoisonError::into_inner);
        *installed = self.over(&installed);
    }

    /// Applies these choices to this thread while `work` runs. They affect what is evaluated meanwhile, wherever it
    /// was built.
    pub fn scope<R>(self, work: impl FnOnce() -> R) -> R {
        struct Restore(Settings);

        impl Drop for Restore {
            fn drop(&mut self) {
                SCOPED.set(std::mem::take(&mut self.0));
            }
        }

        let _restore = Restore(SCOPED.replace(SCOPED.with_borrow(|outer| self.over(outer))));
        work()
    }

    fn over(self, outer: &Settings) -> Settings {
        Settings {
            threads: self.threads.or(outer.threads),
            device: self.device.or(outer.device),
            isa: self.isa.or(outer.isa),
            cache_dir: self.cache_dir.or_else(|| outer.cache_dir.clone()),
            tune: self.tune.or(outer.tune),
            schedule: self.schedule.or(outer.schedule),
            check: self.check.or(outer.check),
            precision: self.precision.or(outer.precision),
        }
    }
}

/// How many threads a program may use, from 1 to 1024: by default, one for each core that the process may run on.
pub fn threads() -> Result<usize, SettingsError> {
    static ENVIRONMENT: LazyLock<Result<usize, SettingsError>> = LazyLock::new(|| match variable("EINLOOM_THREADS") {
        Some(text) => text.parse().map_err(|_| bad_threads(text)),
        None => Ok(thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)),
    });
    let threads = chosen(|settings| settings.threads).map_or_else(|| ENVIRONMENT.clone(), Ok)?;
    if (1..=MAX_THREADS).contains(&threads) { Ok(threads) } else { Err(bad_threads(threads.to_string())) }
}

/// What runs programs: by default, [`Device::Cpu`].
pub fn device() -> Result<Device, SettingsError> {
    static ENVIRONMENT: LazyLock<Result<Device, SettingsError>> =
        LazyLock::new(|| variable("EINLOOM_DEVICE").map_or(Ok(Device::Cpu), |text| text.parse()));
    chosen(|settings| settings.device).map_or_else(|| ENVIRONMENT.clone(), Ok)
}

/// The instruction set that was asked for, or `None` for the processor's best.
pub fn isa() -> Result<Option<Isa>, SettingsError> {
    static ENVIRONMENT: LazyLock<Result<Option<Isa>, SettingsError>> =
        LazyLock::new(|| variable("EINLOOM_ISA").map(|text| text.parse()).transpose());
    chosen(|settings| settings.isa).map_or_else(|| ENVIRONMENT.clone(), |isa| Ok(Some(isa)))
}

/// The precision of products and convolutions that name none: by default, [`Precision::Default`].
pub fn precision() -> Result<Precision, SettingsError> {
    static ENVIRONMENT: LazyLock<Result<Precision, SettingsError>> =
        LazyLock::new(|| variable("EINLOOM_PRECISION").map_or(Ok(Precision::Default), |text| text.parse()));
    chosen(|settings| settings.precision).map_or_else(|| ENVIRONMENT.clone(), Ok)
}

/// Whether compiling times the schedules of large kernels that have not been tuned yet: by default, not.
pub fn tune() -> bool {
    static ENVIRONMENT: LazyLock<bool> = LazyLock::new(|| flag("EINLOOM_TUNE", false));
    chosen(|settings| settings.tune).unwrap_or_else(|| *ENVIRONMENT)
}

/// Whether ops report NaNs and indices that are out of range, with the line that called them: by default, not.
pub fn check() -> bool {
    static ENVIRONMENT: LazyLock<bool> = LazyLock::new(|| flag("EINLOOM_CHECK", false));
    let given = CHECK_GIVEN.load(Ordering::Relaxed).then(|| chosen(|settings| settings.check));
    given.flatten().unwrap_or_else(|| *ENVIRONMENT)
}

/// The candidate schedule that every kernel must take, whatever tuning has found: by default, none. Zero is the
/// heuristic's, and a kernel with too few takes its last.
pub fn schedule() -> Result<Option<usize>, SettingsError> {
    static ENVIRONMENT: LazyLock<Result<Option<usize>, SettingsError>> = LazyLock::new(|| {
        let (setting, expected) = ("EINLOOM_SCHEDULE", "a number from 0".into());
        let parse = |given: String| given.parse().map_err(|_| SettingsError::Malformed { setting, expected, given });
        variable(setting).map(parse).transpose()
    });
    chosen(|settings| settings.schedule).map_or_else(|| ENVIRONMENT.clone(), |candidate| Ok(Some(candidate)))
}

/// The folder that [`cache_dir`] gives, which may not exist yet.
#[doc(hidden)]
pub fn cache_path() -> Result<PathBuf, SettingsError> {
    static ENVIRONMENT: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let given = env::var_os("EINLOOM_CACHE_DIR").filter(|path| !path.is_empty());
        given.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("einloom")))
    });
    let directory = chosen(|settings| settings.cache_dir.clone()).or_else(|| ENVIRONMENT.clone());
    directory.ok_or_else(|| SettingsError::CacheDirectory("the platform has none".into()))
}

/// The folder for caches, made if it is missing: by default, `einloom` in the platform's own.
pub fn cache_dir() -> Result<PathBuf, SettingsError> {
    let directory = cache_path()?;
    match fs::create_dir_all(&directory) {
        Ok(()) => Ok(directory),
        Err(error) => Err(SettingsError::CacheDirectory(format!("{}: {error}", directory.display()))),
    }
}

/// The boolean in the environment variable `name`, or `default` if it is unset. See [`is_true`].
pub fn flag(name: &str, default: bool) -> bool {
    env::var_os(name).map_or(default, |text| is_true(&text.to_string_lossy()))
}

/// Whether `text` is `true`, `yes`, `ok`, `1` or `easy`, in any case.
pub fn is_true(text: &str) -> bool {
    ["true", "yes", "ok", "1", "easy"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

fn chosen<T>(choice: impl Fn(&Settings) -> Option<T>) -> Option<T> {
    SCOPED.with_borrow(&choice).or_else(|| choice(&INSTALLED.read().unwrap_or_else(PoisonError::into_inner)))
}

/// An environment variable's text, unless it is unset or blank.
fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

fn bad_threads(given: String) -> SettingsError {
    SettingsError::Malformed {
        setting: "EINLOOM_THREADS",
        expected: format!("a number from 1 to {MAX_THREADS}"),
        given,
    }
}
