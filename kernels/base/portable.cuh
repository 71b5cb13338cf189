// One kernel source for both processors.
//
// A kernel is a nest of loops. On the GPU each loop is strided over blocks, warps or threads. On the CPU it
// is a plain loop, barriers vanish and atomics are plain operations.
//
//   KERNEL(threads)         CPU threads may share it out: its blocks meet only in the `..._among_threads` atomics
//   KERNEL(threads, blocks) the same, with so few registers that this many blocks fit a GPU's multiprocessor
//   ATOMIC_KERNEL(threads)  its blocks meet in the other atomics, so one CPU thread runs all of it
//   VECTORISE               the next loop's iterations are independent; a test checks that it vectorises
//   OR_ELSE(a, b)           a or b: the GPU saves b's loads where it can, and the CPU saves a branch
//   ON_GPU                  for `if constexpr`, where the processors want different ways to the same result
//   FOR_BLOCKS              a block takes each iteration; on the CPU, each thread takes a stretch of them
//   FOR_THREADS             within a block, a thread takes each iteration
//   FOR_ROWS, FOR_COLUMNS   within a block, a warp takes each row and its lanes take the columns
//   FOR_GRID                any thread of the whole launch takes each iteration
//   FOR_LANES               a short fixed loop within one thread: registers on the GPU, one vector on the CPU

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

constexpr u64 NO_KEY = ~0ull;

#define PRAGMA(text) _Pragma(#text)

#if defined(__CUDACC__) || defined(GPUSEG_EMULATOR)

constexpr bool ON_GPU = true;

// If no number of blocks is stated, the assembler spills registers to fit one more on a multiprocessor.
constexpr int resident_blocks(int blocks = 1) { return blocks; }
#define KERNEL(threads, ...) extern "C" __global__ __launch_bounds__(threads, resident_blocks(__VA_ARGS__))
#define ATOMIC_KERNEL(threads) KERNEL(threads)
#define DEVICE __device__ __forceinline__
#define SHARED __shared__
#define VECTORISE
#define OR_ELSE(a, b) ((a) || (b))
#define UNROLL PRAGMA(unroll)
#define FOR_LANES(i, n) UNROLL for (int i = 0; i < (n); ++i)

#define FOR_BLOCKS(i, n) for (int i = blockIdx.x, i##_end = (n); i < i##_end; i += gridDim.x)
#define FOR_THREADS(i, n) for (int i = threadIdx.x, i##_end = (n); i < i##_end; i += blockDim.x)
#define FOR_ROWS(i, n) for (int i = threadIdx.x / 32, i##_end = (n); i < i##_end; i += blockDim.x / 32)
#define FOR_COLUMNS(i, n) for (int i = threadIdx.x % 32, i##_end = (n); i < i##_end; i += 32)
#define FOR_PART(i, part, parts, n) \
    for (int i = (part) * blockDim.x + threadIdx.x, i##_end = (n); i < i##_end; i += (parts) * blockDim.x)
#define FOR_GRID(i, n) FOR_PART(i, blockIdx.x, gridDim.x, n)
// Every thread makes the same number of trips, so the body may hold a barrier; it must check i < n itself.
#define FOR_THREADS_TOGETHER(i, n) \
    for (int i = threadIdx.x, i##_end = (n) + threadIdx.x; i < i##_end; i += blockDim.x)

DEVICE bool is_first_thread() { return threadIdx.x == 0; }
DEVICE void barrier() { __syncthreads(); }
// Other blocks see this thread's earlier writes before its later ones.
DEVICE void publish_writes() { __threadfence(); }
// Stops the compiler from working out before a loop all that follows from this value, which takes many registers.
DEVICE int not_hoisted(int value) {
    asm volatile("" : "+r"(value));
    return value;
}
DEVICE void prefetch(const void*, int = 1) {}
DEVICE float root(float x) { return sqrtf(x); }
DEVICE float magnitude(float x) { return fabsf(x); }
DEVICE double nearest_integer(double x) { return rint(x); }
DEVICE int lowest_bit(u32 bits) { return __ffs(bits) - 1; }

template <class T> DEVICE T opaque(T value) { return value; }

DEVICE int atomic_add(int* at, int value) { return atomicAdd(at, value); }
DEVICE void atomic_add(i64* at, i64 value) { atomicAdd((u64*)at, (u64)value); }
DEVICE void atomic_add(double* at, double value) { atomicAdd(at, value); }
DEVICE void atomic_or(int* at, int bits) { atomicOr(at, bits); }
template <class T> DEVICE T atomic_swap_if(T* at, T expected, T value) { return atomicCAS(at, expected, value); }
// Reading first keeps nearly all of a hub's neighbours off its counter.
template <class T> DEVICE void atomic_min(T* at, T value) {
    if (value < *(volatile T*)at) atomicMin(at, value);
}
template <class T> DEVICE void atomic_max(T* at, T value) {
    if (value > *(volatile T*)at) atomicMax(at, value);
}
// In shared memory that first read would count as a race.
DEVICE void unchecked_atomic_max(int* at, int value) { atomicMax(at, value); }
template <class T> DEVICE T read_fresh(const T* at) { return *(const volatile T*)at; }

// Eight ints that begin on a multiple of 16 bytes, read with two loads instead of eight.
struct alignas(16) Lanes {
    int lane[8];
    __device__ int operator[](int i) const { return lane[i]; }
};

DEVICE Lanes lanes_at(const int* first) { return *(const Lanes*)first; }

// Adds 1 and gives the old count. Lanes that come together to one counter share one atomic.
DEVICE int next_index(int* count) {
#if __CUDA_ARCH__ >= 700
    const u32 peers = __match_any_sync(__activemask(), u64(count));
    const int earlier = __popc(peers & ((1u << threadIdx.x % 32) - 1));
    return __shfl_sync(peers, earlier ? 0 : atomicAdd(count, __popc(peers)), lowest_bit(peers)) + earlier;
#else
    return atomicAdd(count, 1);
#endif
}

DEVICE int next_index_among_threads(int* count) { return next_index(count); }
template <class T> DEVICE void add_among_threads(T* at, T value) { atomic_add(at, value); }
template <class T> DEVICE void add_among_threads_if(bool wanted, T* at, T value) {
    if (wanted) atomic_add(at, value);
}
template <class T> DEVICE void min_among_threads(T* at, T value) { atomic_min(at, value); }
template <class T> DEVICE void max_among_threads(T* at, T value) { atomic_max(at, value); }
template <class T> DEVICE T swap_if_among_threads(T* at, T expected, T value) { return atomicCAS(at, expected, value); }

template <class T> DEVICE void append_if(bool wanted, T* list, int* count, T item) {
    if (wanted) list[next_index(count)] = item;
}

// Appends to a list that other blocks append to as well; `flush` ends it.
template <class T> struct Appender {
    T* list;
    int* count;
};

template <class T> DEVICE void append_if(bool wanted, Appender<T>& to, T item) {
    append_if(wanted, to.list, to.count, item);
}
template <class T> DEVICE void flush(Appender<T>&) {}

// Combines one value from each thread of the block, and gives every thread the result.
template <class T, class Combine> DEVICE T block_reduce(T value, Combine combine) {
    SHARED T of_warp[32];
    for (int reach = 16; reach; reach /= 2) value = combine(value, __shfl_xor_sync(~0u, value, reach));
    if (blockDim.x == 32) return value;
    barrier();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    barrier();
    value = of_warp[0];
    for (int warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, of_warp[warp]);
    return value;
}

DEVICE int sum_through_lane(int value) {
    for (int reach = 1; reach < 32; reach *= 2) {
        const int earlier = __shfl_up_sync(~0u, value, reach);
        if (threadIdx.x % 32 >= reach) value += earlier;
    }
    return value;
}

// Inside FOR_THREADS_TOGETHER: the sum of the values of all earlier iterations. `total` carries it on.
DEVICE int running_sum(int value, int& total) {
    SHARED int of_warp[32];
    const int lane = threadIdx.x % 32, through = sum_through_lane(value);
    barrier();
    if (lane == 31) of_warp[threadIdx.x / 32] = through;
    barrier();
    const int own = lane < blockDim.x / 32 ? of_warp[lane] : 0, through_warp = sum_through_lane(own);
    const int before = total + __shfl_sync(~0u, through_warp - own, threadIdx.x / 32) + through - value;
    total += __shfl_sync(~0u, through_warp, 31);
    return before;
}

#else

constexpr bool ON_GPU = false;

// Unless lambdas are inlined early, what they capture stays in memory.
#define KERNEL(...) extern "C" __attribute__((flatten))
#define ATOMIC_KERNEL(threads) KERNEL(threads)
#define DEVICE static inline __attribute__((always_inline))
#define SHARED alignas(64)
#ifdef __clang__
#define VECTORISE PRAGMA(clang loop vectorize(assume_safety))
#else
#define VECTORISE PRAGMA(GCC ivdep)
#endif
#define OR_ELSE(a, b) ((a) | (b))
#define UNROLL PRAGMA(GCC unroll 32)
#define FOR_LANES(i, n) PRAGMA(GCC unroll 1) VECTORISE for (int i = 0; i < (n); ++i)

static thread_local int worker = 0, workers = 1;
// Until the next call, this thread runs only its share of each kernel's outer loop.
extern "C" void take_share(int index, int count) { worker = index, workers = count; }
// The launches that threads are sharing now. Inner loops test this, since a thread's own variable costs a call.
static int shared_launches = 0;
extern "C" void count_shared_launches(int more) { __atomic_fetch_add(&shared_launches, more, __ATOMIC_SEQ_CST); }

#define FOR_PART(i, part, parts, n) \
    for (int i = i64(n) * (part) / (parts), i##_end = i64(n) * ((part) + 1) / (parts); i < i##_end; ++i)
#define FOR_BLOCKS(i, n) FOR_PART(i, worker, workers, n)
#define FOR_GRID FOR_BLOCKS
#define FOR_THREADS(i, n) for (int i = 0, i##_end = (n); i < i##_end; ++i)
#define FOR_ROWS FOR_THREADS
#define FOR_COLUMNS FOR_THREADS
#define FOR_THREADS_TOGETHER FOR_THREADS

DEVICE bool is_first_thread() { return true; }
DEVICE void barrier() {}
DEVICE void publish_writes() {}
DEVICE int not_hoisted(int value) { return value; }
DEVICE void prefetch(const void* at, int bytes = 1) {
    for (int line = 0; line < bytes - 1; line += 64) __builtin_prefetch((const char*)at + line);
    __builtin_prefetch((const char*)at + bytes - 1);
}
DEVICE float root(float x) { return __builtin_sqrtf(x); }
DEVICE float magnitude(float x) { return __builtin_fabsf(x); }
DEVICE double nearest_integer(double x) { return __builtin_rint(x); }
DEVICE int lowest_bit(u32 bits) { return __builtin_ctz(bits); }

// Hides a value from the compiler, where it would make of it a branch that cannot be predicted.
template <class T> DEVICE T opaque(T value) {
    asm("" : "+r"(value));
    return value;
}
template <class T> DEVICE T mask_if(bool wanted) { return opaque(-T(wanted)); }

template <class T> DEVICE T atomic_add(T* at, T value) { return (*at += value) - value; }
// Sums of place codes wrap round, which only unsigned numbers may.
DEVICE void atomic_add(i64* at, i64 value) { *at += u64(value); }
DEVICE void atomic_or(int* at, int bits) { *at |= bits; }
template <class T> DEVICE T atomic_swap_if(T* at, T expected, T value) {
    const T old = *at;
    *at = old ^ ((old ^ value) & mask_if<T>(old == expected));
    return old;
}
template <class T> DEVICE void atomic_min(T* at, T value) { *at = value < *at ? value : *at; }
template <class T> DEVICE void atomic_max(T* at, T value) { *at = value > *at ? value : *at; }
DEVICE void unchecked_atomic_max(int* at, int value) { atomic_max(at, value); }
template <class T> DEVICE T read_fresh(const T* at) { return *at; }

DEVICE const int* lanes_at(const int* first) { return first; }
DEVICE int next_index(int* count) { return (*count)++; }

// These are real atomics while threads share a launch. One costs as much as ten or twenty plain operations.
DEVICE bool is_shared_out() { return __builtin_expect(shared_launches != 0, false); }
DEVICE int next_index_among_threads(int* count) {
    return is_shared_out() ? __atomic_fetch_add(count, 1, __ATOMIC_RELAXED) : next_index(count);
}
template <class T> DEVICE void add_among_threads(T* at, T value) {
    if (is_shared_out()) __atomic_fetch_add(at, value, __ATOMIC_RELAXED);
    else atomic_add(at, value);
}
template <class T> DEVICE void add_among_threads_if(bool wanted, T* at, T value) {
    if (!is_shared_out()) *at += value & mask_if<T>(wanted);
    else if (wanted) add_among_threads(at, value);
}
template <class T> DEVICE T swap_if_among_threads(T* at, T expected, T value) {
    if (!is_shared_out()) return atomic_swap_if(at, expected, value);
    const T old = __atomic_load_n(at, __ATOMIC_RELAXED);
    return old == expected ? __sync_val_compare_and_swap(at, expected, value) : old;
}
template <class T> DEVICE void min_among_threads(T* at, T value) {
    if (!is_shared_out()) return atomic_min(at, value);
    for (T old; value < (old = __atomic_load_n(at, __ATOMIC_RELAXED));) __sync_val_compare_and_swap(at, old, value);
}
template <class T> DEVICE void max_among_threads(T* at, T value) {
    if (!is_shared_out()) return atomic_max(at, value);
    for (T old; value > (old = __atomic_load_n(at, __ATOMIC_RELAXED));) __sync_val_compare_and_swap(at, old, value);
}

// Storing either way avoids a branch that cannot be predicted. Every list has one spare slot for it.
template <class T> DEVICE void append_if(bool wanted, T* list, int* count, T item) {
    const int end = *count;
    list[end] = item;
    *count = end + wanted;
}

// For each byte, the places of its set bits, a byte each.
struct SetBits {
    u64 of[256] = {};
    constexpr SetBits() {
        for (int byte = 0; byte < 256; ++byte)
            for (int bit = 7; bit >= 0; --bit)
                if (byte >> bit & 1) of[byte] = of[byte] << 8 | bit;
    }
};

// Up to 256 flags of 0 or 1, and the places of those that are set. Flagging items and then listing them eight at a
// time is far quicker than a branch for each, and than storing each where the count so far says.
struct Flags {
    static constexpr int MOST = 256;
    u8 flag[MOST + 8], place[MOST + 8];
};

// Fills in the places of the set ones among the first `count` flags, and gives their number.
DEVICE int list_set(Flags& flags, int count) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    static constexpr SetBits set_bits;
    constexpr u64 EACH_BYTE = 0x0101010101010101, BYTES_TO_BITS = 0x0102040810204080;
    __builtin_memset(flags.flag + count, 0, 8);
    int listed = 0;
    for (int first = 0; first < count; first += 8) {
        const int bits = *(const u64*)(flags.flag + first) * BYTES_TO_BITS >> 56;
        const u64 own = set_bits.of[bits] + first * EACH_BYTE;
        __builtin_memcpy(flags.place + listed, &own, 8);
        listed += __builtin_popcount(bits);
    }
    return listed;
}

// It holds items back, so that threads that share the list need one real atomic for many.
template <class T> struct Appender {
    T* list;
    int* count;
    int held_count;
    T held[Flags::MOST];
    Flags wanted;

    Appender(T* list, int* count) : list(list), count(count), held_count(0) {}
};

template <class T> DEVICE void flush(Appender<T>& to) {
    const int count = list_set(to.wanted, to.held_count);
    T* end = to.list + __atomic_fetch_add(to.count, count, __ATOMIC_RELAXED);
    for (int i = 0; i < count; ++i) end[i] = to.held[to.wanted.place[i]];
    to.held_count = 0;
}

template <class T> DEVICE void append_if(bool wanted, Appender<T>& to, T item) {
    to.held[to.held_count] = item, to.wanted.flag[to.held_count] = wanted;
    if (__builtin_expect(++to.held_count == Flags::MOST, false)) flush(to);
}

template <class T, class Combine> DEVICE T block_reduce(T value, Combine) { return value; }
DEVICE int running_sum(int value, int& total) { return (total += value) - value; }

#endif

template <class T> DEVICE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> DEVICE T greater(T a, T b) { return a > b ? a : b; }
template <class T> DEVICE T clamp(T x, T low, T high) { return lesser(greater(x, low), high); }

// Loops that jump about a large image's graph prefetch for this later item. A GPU has other warps to run.
DEVICE int ahead(int i, int count, int distance = 16) { return lesser(i + distance, count - 1); }

template <class T> DEVICE T block_sum(T value) { return block_reduce(value, [](T a, T b) { return a + b; }); }
template <class T> DEVICE T block_min(T value) { return block_reduce(value, [](T a, T b) { return lesser(a, b); }); }
template <class T> DEVICE T block_max(T value) { return block_reduce(value, [](T a, T b) { return greater(a, b); }); }

// The blocks that share the work on one image's regions or edges.
struct Team {
    int image, part, parts;
};

DEVICE Team team_of(u32 block, int images, u32 parts) {
    const int image = images == 1 ? 0 : block / parts;  // a GPU is slow to divide
    return {image, int(block - image * parts), int(parts)};
}

#define FOR_TEAMS(team, images, parts) \
    FOR_BLOCKS(team##_block, (images) * (parts)) \
    if (const Team team = team_of(team##_block, images, parts); true)
#define FOR_SHARE(i, team, n) FOR_PART(i, team.part, team.parts, n)

// The last index below `count` whose start is at most `position`.
template <class Start> DEVICE int find_span(int position, int count, Start start) {
    int low = 0;
    for (int high = count; high - low > 1;) {
        const int middle = (low + high) / 2;
        if (start(middle) <= position) low = middle;
        else high = middle;
    }
    return low;
}

DEVICE int find_span_in(const int* starts, int count, int position) {
    return find_span(position, count, [=](int i) { return starts[i]; });
}
