// Stands in for cuBLASLt: D = alpha op(A) op(B), of matrices that are stored column by column.

#include <cmath>
#include <cstdint>
#include <cstring>

#include "shared.h"

namespace {

enum { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum { R_32F = 0, R_64F = 1, R_16F = 2, R_16BF = 14 };
enum { COMPUTE_32F = 68, COMPUTE_64F = 70, COMPUTE_32F_FAST_TF32 = 77 };
enum { BATCH_COUNT = 5, STRIDED_BATCH_OFFSET = 6 };
enum { TRANSA = 3, TRANSB = 4 };
enum { MAX_WORKSPACE_BYTES = 1, REDUCTION_SCHEME_MASK = 3, MIN_ALIGNMENT_A_BYTES = 5, MIN_ALIGNMENT_D_BYTES = 8 };

struct Layout {
    int type;
    int64_t rows, columns, leading;
    int32_t batch = 1;
    int64_t stride = 0;

    Layout transposed_if(bool condition) const {
        return condition ? Layout{type, columns, rows, leading, batch, stride} : *this;
    }
    int64_t at(int64_t matrix, int64_t row, int64_t column, bool is_transposed = false) const {
        return matrix * stride + (is_transposed ? row * leading + column : column * leading + row);
    }
};

struct Operation {
    int compute, scale;
    int32_t transposes[2] = {};
};

// An algorithm is the wishes that it was chosen by.
struct Wishes {
    uint64_t workspace_bytes = 0;
    uint32_t schemes = 7;
    uint32_t alignments[4] = {256, 256, 256, 256};
};

struct Choice {
    Wishes algorithm;
    char rest_of_algorithm[64 - sizeof(Wishes)];
    size_t workspace_bytes;
    int state;
    float waves;
    int reserved[4];
};

template <class T>
int set(T& field, const void* value, size_t size) {
    return size == sizeof field ? (memcpy(&field, value, size), SUCCESS) : INVALID_VALUE;
}

double load(const void* array, int type, int64_t at) {
    switch (type) {
        case R_16F: return ((const _Float16*)array)[at];
        case R_16BF: return __builtin_bit_cast(float, uint32_t(((const uint16_t*)array)[at]) << 16);
        case R_32F: return ((const float*)array)[at];
        default: return ((const double*)array)[at];
    }
}

// Ten bits of the fraction remain.
double to_tf32(float value) { return __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, value) & ~0x1fffu); }

void store(void* array, int type, int64_t at, double value) {
    const auto bits = __builtin_bit_cast(uint32_t, float(value));
    switch (type) {
        case R_16F: ((_Float16*)array)[at] = float(value); break;
        case R_16BF: ((uint16_t*)array)[at] = std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16; break;
        case R_32F: ((float*)array)[at] = value; break;
        default: ((double*)array)[at] = value;
    }
}

int check(const Operation& operation, const Layout& a, const Layout& b, const Layout& d) {
    const Layout left = a.transposed_if(operation.transposes[0]), right = b.transposed_if(operation.transposes[1]);
    const bool conforms = left.rows == d.rows && left.columns == right.rows && right.columns == d.columns;
    for (const Layout& each : {a, b, d}) {
        if (!conforms || each.leading < each.rows || each.batch != d.batch) return INVALID_VALUE;
    }
    const bool is_double = d.type == R_64F;
    const bool has_types = a.type == b.type && (a.type == d.type || (a.type != R_64F && d.type == R_32F));
    const bool computes = operation.compute == (is_double ? COMPUTE_64F : COMPUTE_32F) ||
                          (operation.compute == COMPUTE_32F_FAST_TF32 && a.type == R_32F);
    const bool is_offered = has_types && computes && operation.scale == (is_double ? R_64F : R_32F);
    return is_offered && knob("STAND_IN_PRODUCTS", 1) ? SUCCESS : NOT_SUPPORTED;
}

}  // namespace

extern "C" {

size_t cublasLtGetVersion() { return 130100; }
int cublasLtCreate(int** handle) { return has_context() ? (*handle = new int, SUCCESS) : NOT_INITIALIZED; }
int cublasLtDestroy(int* handle) { return delete handle, SUCCESS; }

int cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns, int64_t leading) {
    return *layout = new Layout{type, int64_t(rows), int64_t(columns), leading}, SUCCESS;
}

int cublasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t size) {
    if (attribute == BATCH_COUNT) return set(layout->batch, value, size);
    return attribute == STRIDED_BATCH_OFFSET ? set(layout->stride, value, size) : NOT_SUPPORTED;
}

int cublasLtMatmulDescCreate(Operation** operation, int compute, int scale) {
    return *operation = new Operation{compute, scale}, SUCCESS;
}

int cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value, size_t size) {
    if (attribute != TRANSA && attribute != TRANSB) return NOT_SUPPORTED;
    return set(operation->transposes[attribute - TRANSA], value, size);
}

int cublasLtMatmulPreferenceCreate(Wishes** wishes) { return *wishes = new Wishes, SUCCESS; }

int cublasLtMatmulPreferenceSetAttribute(Wishes* wishes, int attribute, const void* value, size_t size) {
    if (attribute == MAX_WORKSPACE_BYTES) return set(wishes->workspace_bytes, value, size);
    if (attribute == REDUCTION_SCHEME_MASK) return set(wishes->schemes, value, size);
    if (attribute < MIN_ALIGNMENT_A_BYTES || attribute > MIN_ALIGNMENT_D_BYTES) return NOT_SUPPORTED;
    return set(wishes->alignments[attribute - MIN_ALIGNMENT_A_BYTES], value, size);
}

int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, SUCCESS; }
int cublasLtMatmulDescDestroy(Operation* operation) { return delete operation, SUCCESS; }
int cublasLtMatmulPreferenceDestroy(Wishes* wishes) { return delete wishes, SUCCESS; }

int cublasLtMatmulAlgoGetHeuristic(int*, Operation* operation, Layout* a, Layout* b, Layout*, Layout* d, Wishes* wishes,
                                   int, Choice* choices, int* count) {
    const int status = has_context() ? check(*operation, *a, *b, *d) : NOT_INITIALIZED;
    choices[0] = {*wishes, {}, wishes->workspace_bytes, SUCCESS, 1, {}};
    return *count = status == SUCCESS, status;
}

int cublasLtMatmul(int*, Operation* operation, const void* alpha, const void* a, Layout* of_a, const void* b,
                   Layout* of_b, const void* beta, const void* c, Layout*, void* d, Layout* of_d, Wishes* algorithm,
                   void* workspace, size_t workspace_bytes, Stream* stream) {
    log_call(__func__);
    if (const int status = check(*operation, *of_a, *of_b, *of_d)) return status;
    const uint32_t* alignment = algorithm->alignments;
    for (const void* matrix : {a, b, c, (const void*)d}) require(uintptr_t(matrix) % *alignment++ == 0, "matrices are aligned");
    require(uintptr_t(workspace) % 256 == 0 && workspace_bytes >= algorithm->workspace_bytes, "the workspace will do");
    require(load(beta, operation->scale, 0) == 0, "beta is zero");

    const double scale = load(alpha, operation->scale, 0);
    const bool flips_a = operation->transposes[0], flips_b = operation->transposes[1];
    const Layout left = of_a->transposed_if(flips_a), right = of_b->transposed_if(flips_b), result = *of_d;
    const auto factor = [type = left.type, compute = operation->compute](const void* array, int64_t at) {
        const double exact = load(array, type, at);
        return compute == COMPUTE_32F_FAST_TF32 ? to_tf32(exact) : exact;
    };
    const auto multiply = [=] {
        for (int64_t matrix = 0; matrix < result.batch; matrix++) {
            for (int64_t cell = 0; cell < result.rows * result.columns; cell++) {
                const int64_t row = cell % result.rows, column = cell / result.rows;
                double sum = 0;
                for (int64_t term = 0; term < left.columns; term++) {
                    sum += factor(a, left.at(matrix, row, term, flips_a)) *
                           factor(b, right.at(matrix, term, column, flips_b));
                }
                store(d, result.type, result.at(matrix, row, column), scale * sum);
            }
        }
    };
    return enqueue(stream, multiply) ? EXECUTION_FAILED : SUCCESS;
}
}
