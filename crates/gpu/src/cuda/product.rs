//! Large matrix products, by cuBLASLt. `cudarc`'s own wrapper is no use here: it always rounds `f32` factors to TF32.
//!
//! cuBLASLt takes matrices column by column, so it sees each of ours transposed, and is asked for `right' left'`.

#![expect(unsafe_code, reason = "foreign calls")]

use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use cudarc::cublaslt::result::{self, CublasError};
use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatrixLayoutAttribute_t::*;
use cudarc::cublaslt::sys::{self, cublasComputeType_t, cublasStatus_t, cudaDataType};
use cudarc::driver::CudaStream;
use cudarc::driver::sys::CUdeviceptr;
use einloom_core::DType;
use einloom_core::settings::Precision;
use einloom_schedule::gpu::{Matrices, Product};

use super::memory::ALIGNMENT;
use super::{CudaBuffer, CudaDriver};
use crate::GpuError;

/// What NVIDIA recommends for its largest GPUs.
const WORKSPACE_BYTES: usize = 32 << 20;
/// Some of the library's kernels put a batch, or a side's tiles, along an axis of a grid that ends at 65,535.
const MAX_BATCH: usize = 65_535;
const MAX_SIDE: usize = 64 * MAX_BATCH;

/// The major and minor version of cuBLASLt, if it is installed.
pub(super) fn library_version() -> Option<(i32, i32)> {
    // SAFETY: a library of this name is taken to be NVIDIA's, and every version has this function.
    static VERSION: LazyLock<Option<i32>> =
        LazyLock::new(|| unsafe { sys::is_culib_present().then(|| sys::cublasLtGetVersion() as i32) });
    VERSION.map(|version| (version / 10_000, version / 100 % 100))
}

/// One of the library's objects, and the function that destroys it.
struct Owned<T>(*mut T, unsafe fn(*mut T) -> Result<(), CublasError>);

// SAFETY: the library may be called from any thread, and no object is changed once it is shared.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: this is the only handle of the object.
        let _ = unsafe { self.1(self.0) };
    }
}

/// Sets an attribute of an object. The library checks the value's size.
macro_rules! set {
    ($function:ident, $object:expr, $attribute:expr, $value:expr) => {{
        let value = $value;
        // SAFETY: the object is alive and not yet shared, and the value is copied at once.
        unsafe { result::$function($object.0, $attribute, std::ptr::from_ref(&value).cast(), size_of_val(&value)) }?
    }};
}

/// cuBLASLt, started on one GPU.
pub(super) struct Library {
    handle: Owned<sys::cublasLtContext>,
    /// All products share it, since they run one after another.
    workspace: CudaBuffer,
}

/// A product, and the algorithm that was chosen for it.
pub(super) struct Matmul {
    library: Arc<Library>,
    product: Product,
    operation: Owned<sys::cublasLtMatmulDescOpaque_t>,
    /// In the order of [`operands`].
    layouts: [Owned<sys::cublasLtMatrixLayoutOpaque_t>; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

/// A matrix as the library sees it.
struct Operand {
    place: Matrices,
    dtype: DType,
    /// Whether it must be transposed to take its part in the product.
    is_transposed: bool,
    /// The extent of its contiguous axis, and that of the other.
    extents: [usize; 2],
    /// The stride of the other.
    leading: usize,
}

impl Library {
    /// The driver's context must be this thread's.
    pub fn start(driver: &CudaDriver) -> Result<Library, GpuError> {
        let workspace = driver.storage(WORKSPACE_BYTES)?;
        Ok(Library { handle: Owned(result::create_handle()?, result::destroy_handle), workspace })
    }
}

impl Matmul {
    /// The library's best way to compute a product, if it has one. The choice rests on sizes, and not on timing.
    pub fn choose(library: &Arc<Library>, product: &Product) -> Result<Option<Matmul>, GpuError> {
        if product.batch > MAX_BATCH || product.rows.max(product.columns) > MAX_SIDE {
            return Ok(None);
        }
        let scale = data_type(product.dtype.accumulator());
        let compute = match (product.dtype, product.precision) {
            (DType::F64, _) => cublasComputeType_t::CUBLAS_COMPUTE_64F,
            (DType::F32, Precision::Fast) => cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => cublasComputeType_t::CUBLAS_COMPUTE_32F,
        };
        let (operation, [a, b, c]) =
            (Owned(result::create_matmul_desc(compute, scale)?, result::destroy_matmul_desc), operands(product));
        set!(set_matmul_desc_attribute, operation, CUBLASLT_MATMUL_DESC_TRANSA, i32::from(a.is_transposed));
        set!(set_matmul_desc_attribute, operation, CUBLASLT_MATMUL_DESC_TRANSB, i32::from(b.is_transposed));
        let layouts = [a.layout(product.batch)?, b.layout(product.batch)?, c.layout(product.batch)?];

        let wishes = Owned(result::create_matmul_pref()?, result::destroy_matmul_pref);
        set!(set_matmul_pref_attribute, wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES as u64);
        // The other schemes round partial sums to the result's dtype.
        let scheme = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
        set!(set_matmul_pref_attribute, wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, scheme);
        for (attribute, operand) in [
            (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &a),
            (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &b),
            (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &c),
            (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &c),
        ] {
            set!(set_matmul_pref_attribute, wishes, attribute, operand.alignment());
        }

        let [a, b, c] = layouts.each_ref().map(|layout| layout.0);
        // SAFETY: every object is alive.
        match unsafe { result::get_matmul_algo_heuristic(library.handle.0, operation.0, a, b, c, c, wishes.0) } {
            Ok(best) => Ok(Some(Matmul {
                library: library.clone(),
                product: *product,
                operation,
                layouts,
                algorithm: best.algo,
            })),
            Err(CublasError(cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// How much it reaches of each of the kernel's arguments.
    pub fn argument_bytes(&self) -> Vec<usize> {
        let mut bytes = Vec::new();
        for Operand { place, dtype, extents, leading, .. } in operands(&self.product) {
            let len =
                place.offset + (self.product.batch - 1) * place.strides[0] + (extents[1] - 1) * leading + extents[0];
            bytes.resize(bytes.len().max(place.argument + 1), 0);
            bytes[place.argument] = bytes[place.argument].max(len * dtype.size());
        }
        bytes
    }

    /// # Safety
    /// `arguments` are the addresses of buffers of at least [`Matmul::argument_bytes`], which outlast the work.
    pub unsafe fn launch(&self, arguments: &[CUdeviceptr], stream: &CudaStream) -> Result<(), GpuError> {
        let Matmul { library, product, operation, layouts, algorithm } = self;
        let start = |Operand { place, dtype, .. }| arguments[place.argument] + (place.offset * dtype.size()) as u64;
        let [a, b, c] = operands(product).map(|operand| start(operand) as *mut c_void);
        let [one, zero]: [*const c_void; 2] = match product.dtype {
            DType::F64 => [&1_f64, &0_f64].map(|scale| std::ptr::from_ref(scale).cast()),
            _ => [&1_f32, &0_f32].map(|scale| std::ptr::from_ref(scale).cast()),
        };
        let ([of_a, of_b, of_c], workspace) = (layouts.each_ref().map(|layout| layout.0), library.workspace.address);
        // SAFETY: the caller vouches for the matrices. With a factor of zero, what the result held is not read.
        Ok(unsafe {
            result::matmul(
                library.handle.0,
                operation.0,
                one,
                zero,
                a,
                of_a,
                b,
                of_b,
                c,
                of_c,
                c,
                of_c,
                algorithm,
                workspace as *mut c_void,
                WORKSPACE_BYTES,
                stream.cu_stream().cast(),
            )
        }?)
    }
}

impl Operand {
    fn new(place: Matrices, dtype: DType, rows: usize, columns: usize) -> Operand {
        match place.strides {
            [_, leading, 1] if leading >= columns => {
                Operand { place, dtype, is_transposed: false, extents: [columns, rows], leading }
            }
            [_, _, leading] => Operand { place, dtype, is_transposed: true, extents: [rows, columns], leading },
        }
    }

    fn layout(&self, batch: usize) -> Result<Owned<sys::cublasLtMatrixLayoutOpaque_t>, GpuError> {
        let ([rows, columns], stride) = (self.extents.map(|extent| extent as u64), self.place.strides[0] as i64);
        let layout = result::create_matrix_layout(data_type(self.dtype), rows, columns, self.leading as i64)?;
        let layout = Owned(layout, result::destroy_matrix_layout);
        set!(set_matrix_layout_attribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch as i32);
        set!(set_matrix_layout_attribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
        Ok(layout)
    }

    /// The power of two that divides the address of every matrix of the batch.
    fn alignment(&self) -> u32 {
        1 << (((self.place.offset | self.place.strides[0]) * self.dtype.size()) | ALIGNMENT).trailing_zeros()
    }
}

/// The library's first factor, its second, and the result.
fn operands(product: &Product) -> [Operand; 3] {
    let Product { dtype, result_dtype, rows, columns, terms, left, right, result, .. } = *product;
    [
        Operand::new(right, dtype, terms, columns),
        Operand::new(left, dtype, rows, terms),
        Operand::new(result, result_dtype, rows, columns),
    ]
}

fn data_type(dtype: DType) -> cudaDataType {
    match dtype {
        DType::F16 => cudaDataType::CUDA_R_16F,
        DType::BF16 => cudaDataType::CUDA_R_16BF,
        DType::F32 => cudaDataType::CUDA_R_32F,
        DType::F64 => cudaDataType::CUDA_R_64F,
        _ => unreachable!("no product is of {dtype}"),
    }
}

impl From<CublasError> for GpuError {
    fn from(CublasError(status): CublasError) -> GpuError {
        GpuError::Driver(format!("cuBLASLt gives {status:?}"))
    }
}
