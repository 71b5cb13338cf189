// The part of CUDA C++ that kernels/base/portable.cuh uses, over scheduler.cpp. Like NVRTC, it has no standard headers.

#define GPUSEG_EMULATOR
#define __CUDA_ARCH__ 900
#define __global__
#define __device__
#define __forceinline__ static inline
#define __launch_bounds__(...)

namespace emulator {

using Word = unsigned long long;
using Size = decltype(sizeof 0);

struct SharedSite {
    Word opaque[8];
};

extern "C" {
__attribute__((const)) unsigned emulator_thread(), emulator_block(), emulator_block_size(), emulator_grid_size();
void emulator_barrier();
Word emulator_exchange(unsigned mask, Word value, int source);
unsigned emulator_active_lanes();
void* emulator_shared(SharedSite* site, Size size);
void emulator_before_atomic(void* at, Size size);
}

struct Index {
    unsigned x;
};

// No other thread runs between such a function's loads and stores.
#define UNINTERRUPTED static __attribute__((no_sanitize("thread"), noinline))

// Reads each argument from its address, as the driver does.
template <class Kernel> struct Entry;
template <class... Parameters> struct Entry<void(Parameters...)> {
    template <Size... I> static void call(void (*kernel)(Parameters...), void** arguments) {
        kernel(*static_cast<Parameters*>(arguments[I])...);
    }
    template <Size COUNT = sizeof...(Parameters)> static void run(void (*kernel)(Parameters...), void** arguments) {
        call<__integer_pack(COUNT)...>(kernel, arguments);
    }
    static constexpr Size sizes[] = {sizeof(Parameters)..., 0};
};

}  // namespace emulator

#define threadIdx (emulator::Index{emulator::emulator_thread()})
#define blockIdx (emulator::Index{emulator::emulator_block()})
#define blockDim (emulator::Index{emulator::emulator_block_size()})
#define gridDim (emulator::Index{emulator::emulator_grid_size()})

// device.py rewrites each SHARED declaration as this, and adds an ENTRY for each kernel.
#define BLOCK_VARIABLE(name, extents, ...) \
    static emulator::SharedSite name##_site; \
    auto& name = *static_cast<__VA_ARGS__(*) extents>(emulator::emulator_shared(&name##_site, sizeof(__VA_ARGS__ extents)));
#define EXPORT extern "C" __attribute__((visibility("default")))
#define ENTRY(kernel) \
    EXPORT void run_##kernel(void** arguments) { emulator::Entry<decltype(kernel)>::run(kernel, arguments); } \
    EXPORT const emulator::Size* sizes_##kernel() { return emulator::Entry<decltype(kernel)>::sizes; }

static inline void __syncthreads() { emulator::emulator_barrier(); }
static inline void __threadfence() {}  // its threads take turns on one core
static inline float sqrtf(float x) { return __builtin_sqrtf(x); }
static inline float fabsf(float x) { return __builtin_fabsf(x); }
static inline double rint(double x) { return __builtin_rint(x); }
static inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
static inline int __ffs(int bits) { return __builtin_ffs(bits); }

template <class T> UNINTERRUPTED T __shfl_sync(unsigned mask, T value, int lane) {
    emulator::Word word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    word = emulator::emulator_exchange(mask, word, lane);
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
}
template <class T> static T __shfl_xor_sync(unsigned mask, T value, int reach) { return __shfl_sync(mask, value, threadIdx.x % 32 ^ reach); }
template <class T> static T __shfl_up_sync(unsigned mask, T value, unsigned reach) {
    const unsigned lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane < reach ? lane : lane - reach);
}
static inline unsigned __match_any_sync(unsigned mask, emulator::Word value) { return emulator::emulator_exchange(mask, value, -1); }
#define __activemask emulator::emulator_active_lanes

#define ATOMIC(name, result) \
    template <class T> UNINTERRUPTED T name(T* at, decltype(+T()) value) { \
        emulator::emulator_before_atomic(at, sizeof(T)); \
        const T old = *at; \
        *at = result; \
        return old; \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)

template <class T> UNINTERRUPTED T atomicCAS(T* at, T expected, T value) {
    emulator::emulator_before_atomic(at, sizeof(T));
    const T old = *at;
    if (old == expected) *at = value;
    return old;
}
