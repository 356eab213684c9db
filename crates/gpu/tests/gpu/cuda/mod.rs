//! As much of the CUDA path as can be tested without a GPU. NVRTC must be on the library path, and g++ installed.

#[cfg(target_os = "linux")]
mod kernels;
mod library;
mod nvrtc;
#[cfg(target_os = "linux")]
mod products;
#[cfg(target_os = "linux")]
mod simulated;
#[cfg(target_os = "linux")]
mod stand_in;
#[cfg(target_os = "linux")]
mod steps;
