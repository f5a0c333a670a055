// Fixed-point sums. Integer addition is the same in any order, so results do not depend on scheduling.
// A total is a 128-bit integer in global memory, low word first, and cannot overflow.

INLINE void carry_into(u64* total, u64 old_low, u64 low, i64 high) {
    high += old_low + low < old_low;
    if (high) atomicAdd(total + 1, (u64)high);
}

INLINE void add_unsigned(u64* total, u64 value) { carry_into(total, atomicAdd(total, value), value, 0); }

INLINE void add_signed(u64* total, i64 value) {
    carry_into(total, atomicAdd(total, (u64)value), (u64)value, value >> 63);
}

// Wipes it too: see slate.py.
INLINE double take_total(u64* total) {
    const u64 low = total[0], high = total[1];
    total[0] = total[1] = 0;
    // Read the low word as signed, or a small negative total would cancel to nothing.
    return (double)(i64)(high + (low >> 63)) * 18446744073709551616.0 + (double)(i64)low;
}

// A histogram's slot is radial cell * channels + channel. Each block keeps the last `size` slots, which
// take most of the pairs, in shared memory; slots before `first` go straight to the totals.
struct Window {
    int first;
    int size;
    int words;  // 32-bit words for each value, 1 or 2: only 32-bit shared atomics are native
    real one;   // 1.0 in fixed point
};

// K values a slot. Shared memory is laid out as [word][k][slot], so that slots spread over all banks.
template <int K>
struct Histogram {
    const Window& window;
    u64* totals;

    INLINE u32* word(int number, int k, int slot) const {
        return (u32*)shared_memory + (number * K + k) * window.size + (slot - window.first);
    }

    INLINE u64* total(int k, int slot) const { return totals + 2 * ((i64)slot * K + k); }

    INLINE void clear() const {
        const int count = window.words * K * window.size;
        for (int at = threadIdx.x; at < count; at += blockDim.x) ((u32*)shared_memory)[at] = 0;
        __syncthreads();
    }

    // Below, all K atomics are issued before any of their results is needed, so that the waits overlap.
    template <class Fixed>
    INLINE void add_to_totals(int slot, const Fixed (&fixed)[K]) const {
        u64 old[K];
        for (int k = 0; k < K; ++k) old[k] = atomicAdd(total(k, slot), (u64)fixed[k]);
        for (int k = 0; k < K; ++k) carry_into(total(k, slot), old[k], (u64)fixed[k], (i64)fixed[k] >> 63);
    }

    // For values in [0, 1].
    INLINE void add_one_word(int slot, const real (&values)[K]) const {
        u32 fixed[K], old[K];
        for (int k = 0; k < K; ++k) fixed[k] = (u32)(values[k] * window.one + (real)0.5);
        if (slot < window.first) return add_to_totals(slot, fixed);
        for (int k = 0; k < K; ++k) old[k] = atomicAdd(word(0, k, slot), fixed[k]);
        for (int k = 0; k < K; ++k)
            if (old[k] + fixed[k] < old[k]) add_unsigned(total(k, slot), 1ull << 32);
    }

    // For values in [-1, 1].
    INLINE void add_two_words(int slot, const real (&values)[K]) const {
        i64 fixed[K];
        for (int k = 0; k < K; ++k) fixed[k] = (i64)(values[k] * window.one);
        if (slot < window.first) return add_to_totals(slot, fixed);
        u32 old[K];
        int high[K];
        for (int k = 0; k < K; ++k) old[k] = atomicAdd(word(0, k, slot), (u32)fixed[k]);
        for (int k = 0; k < K; ++k) high[k] = (int)(fixed[k] >> 32) + (old[k] + (u32)fixed[k] < old[k]);
        for (int k = 0; k < K; ++k) old[k] = atomicAdd(word(1, k, slot), (u32)high[k]);
        for (int k = 0; k < K; ++k) {
            const i64 spill = (high[k] >> 31) + (old[k] + (u32)high[k] < old[k]);
            if (spill) atomicAdd(total(k, slot) + 1, (u64)spill);
        }
    }

    INLINE void add(int slot, const real (&values)[K]) const {
        if (!DOUBLE && window.words == 1) add_one_word(slot, values);
        else add_two_words(slot, values);
    }

    INLINE void flush() const {
        __syncthreads();  // until every pair of the block is in
        for (int slot = window.first + threadIdx.x; slot < window.first + window.size; slot += blockDim.x)
            for (int k = 0; k < K; ++k) {
                const u64 high = window.words == 2 ? *word(1, k, slot) : 0;
                const u64 sum = high << 32 | *word(0, k, slot);
                if (sum) add_unsigned(total(k, slot), sum);
            }
    }
};

// From totals in the order (cell, channel, k) to numbers in the order (channel, cell, k).
KERNEL finish_sums(u64* totals, int channels, int cells, int width, double unit, double* sums) {
    const i64 at = thread_number();
    if (at >= (i64)channels * cells * width) return;
    const i64 k = at % width, cell = at / width % cells, channel = at / width / cells;
    sums[at] = unit * take_total(totals + 2 * ((cell * channels + channel) * width + k));
}
