// The optimisers' vector work, with the same bits on every run.

// Up to MOST_TERMS arrays of one shape, each of float64 or float32.
struct Operands {
    u64 addresses[16];
    int is_single[16];
    int count;
};

struct Factors {
    double values[16];
};

INLINE double element(const Operands& operands, int number, i64 at) {
    const u64 address = operands.addresses[number];
    return operands.is_single[number] ? (double)((const float*)address)[at] : ((const double*)address)[at];
}

// Blocks take the products in turn, so those that run together read the same stretch of a shared operand.
// A product's `scales` has one number for `width` elements, or is null.
KERNEL __launch_bounds__(SUMMING_THREADS)
dots_by_block(Operands lefts, Operands rights, Operands scales, int width, i64 count, double* block_sums) {
    const int product = blockIdx.x % lefts.count;
    const i64 stride = (i64)(gridDim.x / lefts.count) * blockDim.x;
    const double* own_scales = (const double*)scales.addresses[product];
    double sum = 0;
#pragma unroll 4
    for (i64 at = (i64)(blockIdx.x / lefts.count) * blockDim.x + threadIdx.x; at < count; at += stride) {
        const double scale = own_scales ? own_scales[at / width] : 1;
        sum += element(lefts, product, at) * (element(rights, product, at) * (scale * scale));
    }
    sum = block_prefix(sum).total;
    if (threadIdx.x == 0) block_sums[blockIdx.x] = sum;
}

KERNEL combine(Operands terms, Factors factors, const double* scales, int width, double limit, i64 count,
               double* result) {
    const i64 at = thread_number();
    if (at >= count) return;
    const double scale = scales ? scales[at / width] : 1, bound = limit * scale;
    double sum = factors.values[0] * element(terms, 0, at) * (scale * scale);
#pragma unroll
    for (int term = 1; term < 16; ++term)
        if (term < terms.count) sum += factors.values[term] * element(terms, term, at);
    result[at] = sum > bound ? bound : sum < -bound ? -bound : sum;  // which keeps a NaN
}

// scatter_add, in three launches: find the largest exponent that each sum receives, add in fixed point
// with 62 bits below it, and convert. No sort is needed, however many values share a row.
constexpr int NOT_FINITE = 2047;

INLINE int fixed_point_shift(int biased_exponent) { return 62 + 1022 - biased_exponent; }

KERNEL scatter_exponents(const i64* rows, const double* values, i64 count, int width, i64 row_count,
                         int* exponents, int* out_of_range) {
    const i64 at = thread_number();
    if (at >= count) return;
    const i64 row = rows[at / width];
    const int exponent = (int)(__double_as_longlong(values[at]) >> 52 & 2047);
    if (row < 0 || row >= row_count) atomicMax(out_of_range, 1);
    else atomicMax(exponents + row * width + at % width, exponent);
}

KERNEL scatter_values(const i64* rows, const double* values, i64 count, int width, const int* exponents,
                      const int* out_of_range, u64* totals) {
    const i64 at = thread_number();
    if (at >= count || *out_of_range) return;
    const i64 sum = rows[at / width] * width + at % width;
    if (exponents[sum] != NOT_FINITE)
        add_signed(totals + 2 * sum, (i64)ldexp(values[at], fixed_point_shift(exponents[sum])));
}

KERNEL finish_scatter(const int* exponents, const int* out_of_range, u64* totals, i64 count, double* sums) {
    const i64 at = thread_number();
    if (at >= count) return;
    if (exponents[at] == NOT_FINITE || *out_of_range) sums[at] = not_a_number();
    else sums[at] = ldexp(take_total(totals + 2 * at), -fixed_point_shift(exponents[at]));
}

// Turns the counter n + 1 into four numbers with Philox-4x64-10, as numpy.random.Philox does, and then with
// the Box-Muller transform.
INLINE void four_normal(u64 key_low, u64 key_high, i64 n, double (&numbers)[4]) {
    const u64 M0 = 0xD2E7470EE14C6C93ull, M1 = 0xCA5A826395121157ull;
    u64 bits[4] = {(u64)n + 1, 0, 0, 0};
    for (int round = 0; round < 10; ++round) {
        const u64 next[4] = {__umul64hi(M1, bits[2]) ^ bits[1] ^ key_low, M1 * bits[2],
                             __umul64hi(M0, bits[0]) ^ bits[3] ^ key_high, M0 * bits[0]};
        for (int k = 0; k < 4; ++k) bits[k] = next[k];
        key_low += 0x9E3779B97F4A7C15ull;
        key_high += 0xBB67AE8584CAA73Bull;
    }
    const double ulp = 1.0 / (1ull << 53);
#pragma unroll
    for (int k = 0; k < 4; k += 2) {
        const double radius = sqrt(-2 * log(1 - ulp * (double)(bits[k] >> 11)));
        const double half_turns = 2 * ulp * (double)(bits[k + 1] >> 11);
        numbers[k] = radius * cospi(half_turns);
        numbers[k + 1] = radius * sinpi(half_turns);
    }
}

KERNEL draw_normal(u64 key_low, u64 key_high, i64 count, double* numbers) {
    const i64 first = 4 * thread_number();
    if (first >= count) return;
    double drawn[4];
    four_normal(key_low, key_high, thread_number(), drawn);
#pragma unroll
    for (int k = 0; k < 4; ++k)
        if (first + k < count) numbers[first + k] = drawn[k];
}
