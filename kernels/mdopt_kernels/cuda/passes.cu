// The passes over the pairs. `weights` is null when all are one.

// The radial grid of grid.py. Uniform: u = scale * r. Logarithmic: u = per_octave * log2(1 + scale * r).
struct Radial {
    real scale;
    int per_octave;
    int cells;
    int channels;
};

struct Spot {
    int slot;
    real t;
    real stretch;  // dr/du over its value at r = 0
};

INLINE Spot locate(const Radial& radial, real distance, int channel) {
    real u = distance * radial.scale, stretch = 1;
    int octaves = 0;
    if (radial.per_octave) {
        stretch += u;
        u = radial.per_octave * log2(2 * frexp(stretch, &octaves));
        --octaves;
    }
    const int passed = octaves * radial.per_octave, within = min((int)u, radial.cells - 1 - passed);
    return {(passed + within) * radial.channels + channel, u - within, stretch};
}

KERNEL __launch_bounds__(HISTOGRAM_THREADS, 1)
deposit_moments(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
                const real* __restrict__ places, Share share, const real* __restrict__ weights, Window window,
                u64* totals, Radial radial) {
    const Histogram<4> histogram = {window, totals};
    histogram.clear();
    each_pair({mesh, starts, points, places}, share, weights, [&](const Pair& pair, real weight) {
        const Spot spot = locate(radial, sqrt(pair.squared), pair.channel);
        const real t = spot.t;
        histogram.add(spot.slot, {weight, weight * t, weight * t * t, weight * t * t * t});
    });
    histogram.flush();
}

INLINE int bin_of(const real* edges, int bins, real distance) {
    int low = 0, high = bins;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (distance < edges[middle]) high = middle;
        else low = middle;
    }
    return low;
}

KERNEL __launch_bounds__(HISTOGRAM_THREADS, 1)
count_in_bins(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
              const real* __restrict__ places, Share share, const real* __restrict__ weights, Window window,
              u64* totals, const real* __restrict__ edges, int bins, int channels) {
    const Histogram<1> histogram = {window, totals};
    histogram.clear();
    each_pair({mesh, starts, points, places}, share, weights, [&](const Pair& pair, real weight) {
        const real distance = sqrt(pair.squared);
        if (distance < edges[0] || distance >= edges[bins]) return;
        histogram.add(bin_of(edges, bins, distance) * channels + pair.channel, {weight});
    });
    histogram.flush();
}

// The derivative in t of one slot's cubic.
struct alignas(16) Slope {
    real constant, linear, square, padding;
};

// Kahan's sum: as good as a wide one, with no float64 in the loop, which is slow on many cards.
struct CompensatedSum {
    real sum = 0, excess = 0;

    INLINE void add_product(real left, real right) {
        const real term = fma(left, right, -excess), next = sum + term;
        excess = (next - sum) - term;
        sum = next;
    }
};

// Adds up a team's pulls, and writes them in the input's order and frame. Every thread must call it.
INLINE void store_gradient(const CompensatedSum (&pull)[3], const Mesh& mesh, const Share& share, i64 particle,
                           const real* weights, const int* order, const Brick& brick, double unit,
                           double* gradient) {
    double sums[3];
    for (int axis = 0; axis < 3; ++axis) {
        sums[axis] = (double)pull[axis].sum - (double)pull[axis].excess;
        for (int bit = 0; bit < share.team_bits; ++bit)
            sums[axis] += __shfl_xor_sync(WHOLE_WARP, sums[axis], 1 << bit);
    }
    if (particle >= mesh.count || team_rank(share)) return;
    const double factor = -unit * (weights ? weights[particle] : 1);
    store_turned_back(brick, factor, sums, gradient, order[particle]);
}

// Each particle gathers from all its partners, so nothing is added atomically.
KERNEL gather_gradient(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
                       const real* __restrict__ places, Share share, const real* __restrict__ weights,
                       Radial radial, const Slope* __restrict__ slopes, const int* order, Brick brick,
                       double unit, const int* not_finite, double* gradient) {
    const i64 particle = particle_of(share, thread_number());
    CompensatedSum pull[3];
    if (particle < mesh.count)
        walk<false>({mesh, starts, points, places}, share, (int)particle, [&](const Pair& pair) {
            if (pair.squared == 0) return;
            const real distance = sqrt(pair.squared);
            const Spot spot = locate(radial, distance, pair.channel);
            const Slope slope = slopes[spot.slot];
            real strength = slope.constant + spot.t * (slope.linear + spot.t * slope.square);
            strength /= distance * spot.stretch;
            if (weights) strength *= weights[pair.partner];
            pull[0].add_product(strength, (real)pair.x);
            pull[1].add_product(strength, (real)pair.y);
            pull[2].add_product(strength, (real)pair.z);
        });
    store_gradient(pull, mesh, share, particle, weights, order, brick, *not_finite ? not_a_number() : unit, gradient);
}

KERNEL find_nearest(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
                    const real* __restrict__ places, Share share, const int* order, double quantum,
                    double cutoff, const int* not_finite, double* nearest) {
    const i64 particle = particle_of(share, thread_number());
    real least = mesh.cutoff_squared;
    if (particle < mesh.count)
        walk<false>({mesh, starts, points, places}, share, (int)particle,
                    [&](const Pair& pair) { least = fmin(least, pair.squared); });
    for (int bit = 0; bit < share.team_bits; ++bit)
        least = fmin(least, __shfl_xor_sync(WHOLE_WARP, least, 1 << bit));
    if (particle >= mesh.count || team_rank(share)) return;
    const double distance = fmin(quantum * sqrt((double)least), cutoff);
    nearest[order[particle]] = *not_finite ? not_a_number() : least < mesh.cutoff_squared ? distance : cutoff;
}

// Launched twice, with one thread a particle. While `first` is null it counts each particle's pairs into
// `offsets`; once those are scanned, it writes the pairs there.
KERNEL list_pairs(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
                  const real* __restrict__ places, const int* order, Brick brick, double quantum,
                  int* offsets, i64* first, i64* second, double* vectors) {
    if (thread_number() >= mesh.count) return;
    const int particle = (int)thread_number();
    int at = first ? offsets[particle] : 0;
    walk<true>({mesh, starts, points, places}, {0, 0, 1}, particle, [&](const Pair& pair) {
        if (first) {
            first[at] = order[particle];
            second[at] = order[pair.partner];
            store_turned_back(brick, quantum, {(double)pair.x, (double)pair.y, (double)pair.z}, vectors, at);
        }
        ++at;
    });
    if (!first) offsets[particle] = at;
}
