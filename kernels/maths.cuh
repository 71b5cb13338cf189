// Maths from + - * / and sqrt alone, so that every processor gives the same bits.
// gpuseg/backends/reference/maths.py repeats it operation for operation.

DEVICE int bits_of(float x) { return __builtin_bit_cast(int, x); }
DEVICE float float_of(int bits) { return __builtin_bit_cast(float, bits); }
DEVICE float square(float x) { return x * x; }

// Selects for the inside of long formulas, where GCC would turn `?:` into branches and then not vectorise.
DEVICE float choose(bool first, float a, float b) { return float_of(bits_of(b) ^ ((bits_of(a) ^ bits_of(b)) & -int(first))); }
DEVICE float at_least(float x, float floor) { return float_of(greater(bits_of(x), bits_of(floor))); }  // floor >= 0
DEVICE float at_most(float x, float ceiling) { return float_of(lesser(bits_of(x), bits_of(ceiling))); }  // likewise

constexpr float FAR = 3e38f;  // the distance to a neighbour that does not exist

// An integer that sorts as the float does. Applied twice, it gives the bits back.
DEVICE int ordered(int bits) { return bits ^ ((bits >> 31) & INT_LIMIT); }
DEVICE i64 ordered(i64 bits) { return bits ^ ((bits >> 63) & i64(NO_KEY >> 1)); }

// 2^-x for x >= 0, within 3e-7 relative. It stops falling at 2^-40, well clear of denormals.
DEVICE float half_to_the(float x) {
    x = at_most(x, 40.0f);
    const int whole = int(x);
    const float f = x - float(whole);
    const float p = 1.0f + f * (-0.69314307f + f * (0.24017212f + f * (-0.05527929f + f * (0.00918688f + f * -0.00093664f))));
    return float_of(bits_of(p) - (whole << 23));
}

// x^(1/3) for x in [0.008, 2]: Newton's method on x^(-1/3), which needs no division.
DEVICE float cube_root(float x) {
    float r = float_of(0x54a21d2a - int(float(bits_of(x)) * 0.33333334f));
    UNROLL for (int step = 0; step < 3; ++step) r = r + r * ((1.0f - (x * r) * (r * r)) * 0.33333334f);
    return (x * r) * r;
}

struct Lab {
    float l, a, b;
};

DEVICE float lab_curve(float t) {
    const float curved = cube_root(at_least(t, 0.008856f)), straight = 7.787f * t + 0.13793103f;
    return t > 0.008856f ? curved : straight;
}

// Linear sRGB to CIELAB. The matrix's rows are divided by the D65 white point.
DEVICE Lab lab_of(float r, float g, float b) {
    const float x = lab_curve(0.43394636f * r + 0.37621387f * g + 0.18982503f * b);
    const float y = lab_curve(0.212671f * r + 0.71516f * g + 0.072169f * b);
    const float z = lab_curve(0.017756674f * r + 0.10946888f * g + 0.87270465f * b);
    return {116.0f * y - 16.0f, 500.0f * (x - y), 200.0f * (y - z)};
}

// sqrt(C^7 / (C^7 + 25^7))
DEVICE float chroma_weight(float chroma) {
    const float t = at_least(chroma * 0.04f, 1e-3f), t2 = t * t, t7 = (t2 * t2) * (t2 * t);
    return root(t7 / (t7 + 1.0f));
}

// CIEDE2000's T at the hue h with this cosine and sine, by the multiple-angle identities.
DEVICE float hue_weight(float c, float s) {
    const float c2 = c * c - s * s, s2 = 2.0f * (c * s);
    const float c3 = c2 * c - s2 * s, s3 = s2 * c + c2 * s;
    const float c4 = c2 * c2 - s2 * s2, s4 = 2.0f * (c2 * s2);
    return 1.0f - (0.14722432f * c + 0.085f * s) + 0.24f * c2 + (0.318247f * c3 - 0.03344911f * s3) -
           (0.0907981f * c4 + 0.1782013f * s4);
}

// sin(60° exp(-((h - 275°) / 25°)²)). The exponent is a series in q = 1 - cos(h - 275°).
DEVICE float blue_rotation(float c, float s) {
    const float q = at_least(1.0f - (0.087155744f * c - 0.9961947f * s), 0.0f);
    const float turn2 = q * (2.0f + q * (0.33333334f + q * (0.08888889f + q * (0.028571429f + q * (0.01015873f + q * 0.0048f)))));
    const float angle = 1.0471976f * half_to_the(7.5777416f * turn2), a2 = angle * angle;
    const float sine = angle * (1.0f + a2 * (-0.16666651f + a2 * (0.008332f + a2 * -0.000195f)));
    return choose((s >= 0.0f) & (c > 0.0f), 0.0f, sine);  // hues do not wrap round from 0° to 360° here
}

// CIEDE2000 with no trigonometry. Swapping p and q only flips signs that cancel, so it is exactly symmetric.
DEVICE float ciede2000(Lab p, Lab q) {
    const float raw_chroma = 0.5f * (root(p.a * p.a + p.b * p.b) + root(q.a * q.a + q.b * q.b));
    const float stretch = 1.5f - 0.5f * chroma_weight(raw_chroma);
    const float pa = p.a * stretch, qa = q.a * stretch;
    const float pc = root(pa * pa + p.b * p.b), qc = root(qa * qa + q.b * q.b);
    const float chroma = 0.5f * (pc + qc), product = pc * qc;

    // Acute and obtuse pairs of hues each take the form that does not cancel.
    const float dot = pa * qa + p.b * q.b, cross = (p.a * q.b - p.b * q.a) * stretch;
    const bool p_is_first = (p.b > 0.0f) | ((p.b == 0.0f) & (p.a > 0.0f));  // settles hues 180° apart
    const float turn = choose((cross > 0.0f) | ((cross == 0.0f) & p_is_first), 1.0f, -1.0f);
    const bool acute = dot > 0.0f;
    const float acute_gap = cross * cross / at_least(product + dot, 1e-20f);
    const float hue_gap = turn * root(2.0f * choose(acute, acute_gap, product - dot));
    const float x = choose(acute, pa * qc + qa * pc, turn * (q.b * pc - p.b * qc));
    const float y = choose(acute, p.b * qc + q.b * pc, turn * (pa * qc - qa * pc));
    const float unit = 1.0f / root(x * x + y * y + 1e-30f), c = x * unit, s = y * unit;

    const float off_grey = square(0.5f * (p.l + q.l) - 50.0f);
    const float dl = (q.l - p.l) / (1.0f + 0.015f * off_grey / root(20.0f + off_grey));
    const float dc = (qc - pc) / (1.0f + 0.045f * chroma);
    const float dh = hue_gap / (1.0f + 0.015f * chroma * hue_weight(c, s));
    return root(dl * dl + dc * dc + dh * dh - 2.0f * chroma_weight(chroma) * blue_rotation(c, s) * (dc * dh));
}
