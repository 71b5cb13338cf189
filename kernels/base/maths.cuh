// Maths from + - * / and sqrt alone, so that every processor gives the same bits.
// gpuseg/backends/reference/maths.py repeats it operation for operation.

#include "base/portable.cuh"

// Through a union, since NVRTC has `__builtin_bit_cast` only from 12.3 on.
template <class To, class From>
DEVICE To same_bits(From value) {
    union {
        From from;
        To to;
    } both = {value};
    return both.to;
}

DEVICE int bits_of(float x) { return same_bits<int>(x); }
DEVICE float float_of(int bits) { return same_bits<float>(bits); }
DEVICE float square(float x) { return x * x; }

// Selects for the inside of long formulas, where GCC would turn `?:` into branches and then not vectorise.
DEVICE int choose(bool first, int a, int b) { return b ^ ((a ^ b) & -int(first)); }
DEVICE float choose(bool first, float a, float b) { return float_of(choose(first, bits_of(a), bits_of(b))); }
DEVICE float at_least(float x, float floor) { return float_of(greater(bits_of(x), bits_of(floor))); }    // floor >= 0
DEVICE float at_most(float x, float ceiling) { return float_of(lesser(bits_of(x), bits_of(ceiling))); }  // likewise

constexpr float FAR = 3e38f;  // the distance to a neighbour that does not exist

// An integer that sorts as the float does. Applied twice, it gives the bits back.
DEVICE int ordered(int bits) { return bits ^ ((bits >> 31) & INT_LIMIT); }
DEVICE i64 ordered(i64 bits) { return bits ^ ((bits >> 63) & i64(NO_KEY >> 1)); }

// 2^-x for x >= 0, within 3e-7 relative. It stops falling at 2^-40, well clear of denormals.
DEVICE float half_to_the(float x) {
    x = at_most(x, 40.0f);
    const int whole = int(x);
    const float f = x - float(whole), f2 = f * f;
    const float p = (1.0f - 0.693143725f * f) +
                    f2 * ((0.240180135f - 0.0552973412f * f) + f2 * (0.00920577534f - 0.000944893516f * f));
    return float_of(bits_of(p) - (whole << 23));
}

// x^(1/3) for x in [0.008, 2]: Newton's method on x^(-1/3), which needs no division.
DEVICE float cube_root(float x) {
    float r = float_of(0x54a21d2a - int(float(bits_of(x)) * 0.33333334f));
    UNROLL for (int step = 0; step < 3; ++step) r = r + r * ((1.0f - (x * r) * (r * r)) * 0.33333334f);
    return (x * r) * r;
}

// log2 within 0.01. Costs and traits need it smooth and the same everywhere, not exact.
DEVICE float rough_log2(float x) {
    const int bits = bits_of(x);
    const float fraction = float(bits & 0x7fffff) * 0x1p-23f;
    return float((bits >> 23) - 127) + fraction * (1.346607f - 0.346607f * fraction);
}
