// Tells which build of the kernels this x86-64 processor can run: 1 for the baseline, 3 for AVX2, 4 for AVX-512.
// These are the levels of the x86-64 psABI.

struct Registers {
    unsigned a, b, c, d;
};

static Registers cpuid(unsigned leaf) {
    Registers out;
    asm volatile("cpuid" : "=a"(out.a), "=b"(out.b), "=c"(out.c), "=d"(out.d) : "a"(leaf), "c"(0));
    return out;
}

static bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

extern "C" int processor_level() {
    // SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, OSXSAVE, AVX and F16C.
    const unsigned basic = 1 | 1 << 9 | 1 << 12 | 1 << 13 | 1 << 19 | 1 << 20 | 1 << 22 | 1 << 23 | 7 << 27;
    if (cpuid(0).a < 7 || !has_all(cpuid(1).c, basic)) return 1;
    // The operating system must also save the wide registers when it changes threads.
    unsigned saved, unused;
    asm volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    const unsigned extended = cpuid(7).b, bmi_and_avx2 = 1 << 3 | 1 << 5 | 1 << 8, lzcnt = 1 << 5;
    if (!has_all(saved, 0x6) || !has_all(extended, bmi_and_avx2) || !has_all(cpuid(0x80000001).c, lzcnt)) return 1;
    const unsigned avx512 = 1 << 16 | 1 << 17 | 1 << 28 | 1 << 30 | 1u << 31;  // F, DQ, CD, BW and VL
    return has_all(saved, 0xe6) && has_all(extended, avx512) ? 4 : 3;
}
