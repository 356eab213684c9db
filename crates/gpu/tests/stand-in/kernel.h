// What CUDA C has built in, for g++. It comes before each kernel.

// C's own header, without C++'s, which takes longer to parse than most kernels do to compile.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>

#include "place.h"

static const Place* place;

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("shared")))
#define __syncthreads() place->barrier(__LINE__)
#define __shfl_xor_sync(members, value, mask) place->shuffle(members, value, mask)
#define threadIdx place->thread
#define blockIdx place->block

#define BITCAST(name, From, To) \
    inline To name(From x) { return __builtin_bit_cast(To, x); }
BITCAST(__float_as_uint, float, unsigned)
BITCAST(__uint_as_float, unsigned, float)
BITCAST(__double_as_longlong, double, long long)
BITCAST(__longlong_as_double, long long, double)

// einloom may not rest on what a float that does not fit gives, so that is a value which no test expects.
#define TRUNCATE(name, To, least, end)                                                                  \
    inline To __double2##name##_rz(double x) { return trunc(x) >= least && x < end ? (To)x : 0x5a5a5a5a; } \
    inline To __float2##name##_rz(float x) { return __double2##name##_rz(x); }
TRUNCATE(int, int, -0x1p31, 0x1p31)
TRUNCATE(uint, unsigned, 0, 0x1p32)
TRUNCATE(ll, long long, -0x1p63, 0x1p63)
TRUNCATE(ull, unsigned long long, 0, 0x1p64)

// In place of the instructions that a kernel's prelude names.
inline float from_half(unsigned short half) { return __builtin_bit_cast(_Float16, half); }
inline unsigned to_half(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }

// This gives every kernel the section, and so its bounds.
__shared__ __attribute__((used)) char padding;
extern "C" __attribute__((visibility("hidden"))) char __start_shared[], __stop_shared[];

template <class... Pointers>
constexpr int count_parameters(void (*)(Pointers...)) {
    return sizeof...(Pointers);
}

template <class... Pointers>
void call(void (*kernel)(Pointers...), void* const* addresses, const Place* where) {
    place = where;
    // Shared memory holds anything at first.
    if (place->is_first_of_block) __builtin_memset(__start_shared, 0xa5, __stop_shared - __start_shared);
    // Unlike a call's arguments, those in braces are evaluated in order.
    struct Call {
        Call(void (*kernel)(Pointers...), Pointers... pointers) { kernel(pointers...); }
    };
    Call{kernel, (Pointers)*addresses++...};
}

// It comes after the kernel.
#define EXPORT(kernel)                                                      \
    extern "C" const int kernel##_parameters = count_parameters(kernel);    \
    extern "C" void kernel##_thread(void* const* addresses, const Place* where) { call(kernel, addresses, where); }
