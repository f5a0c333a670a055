// The passes along a line of sight: see sight.py. Each layer is a channel of its own, so the `channels` of a
// Radial are those of the search times the layers.

// A Sight in the brick's frame, with lengths in quanta.
struct View {
    real axis[3];
    real depth;
    real steepness;  // 1 / (2 * taper), or 0 for a step
    real cutoff;     // across the axis, with a depth
    int layers;
};

struct Seen {
    real across[3];  // the part of the separation at right angles to the axis
    real along;
    real distance;
    real first;  // the factor in the first layer
    real slope;  // its derivative in `along`
    real ratio;  // of each further layer's factor to the one before
};

INLINE Seen see(const View& view, const Pair& pair) {
    const real x = (real)pair.x, y = (real)pair.y, z = (real)pair.z;
    const real along = x * view.axis[0] + y * view.axis[1] + z * view.axis[2];
    const real a = x - along * view.axis[0], b = y - along * view.axis[1], c = z - along * view.axis[2];
    if (view.depth == 0) {
        const real ratio = pair.squared > 0 ? fmin(along * along / pair.squared, (real)1) : 0;
        return {{a, b, c}, along, sqrt(pair.squared), 1, 0, ratio};
    }
    const real distance = sqrt(a * a + b * b + c * c), room = view.depth - fmax(along, -along);
    real s = room > 0;
    if (view.steepness > 0) s = fmin(fmax(room * view.steepness + (real)0.5, (real)0), (real)1);
    if (distance >= view.cutoff) s = 0;
    const real slope = 6 * s * (1 - s) * view.steepness;
    return {{a, b, c}, along, distance, s * s * (3 - 2 * s), along < 0 ? slope : -slope, 0};
}

KERNEL __launch_bounds__(HISTOGRAM_THREADS, 1)
deposit_seen_moments(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
                     const real* __restrict__ places, Share share, const real* __restrict__ weights,
                     Window window, u64* totals, Radial radial, View view) {
    const Histogram<4> histogram = {window, totals};
    histogram.clear();
    each_pair({mesh, starts, points, places}, share, weights, [&](const Pair& pair, real weight) {
        const Seen seen = see(view, pair);
        if (seen.first == 0) return;
        const Spot spot = locate(radial, seen.distance, pair.channel * view.layers);
        const real t = spot.t;
        weight *= seen.first;
        for (int layer = 0; layer < view.layers; ++layer, weight *= seen.ratio)
            histogram.add(spot.slot + layer, {weight, weight * t, weight * t * t, weight * t * t * t});
    });
    histogram.flush();
}

KERNEL __launch_bounds__(HISTOGRAM_THREADS, 1)
count_seen_in_bins(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
                   const real* __restrict__ places, Share share, const real* __restrict__ weights,
                   Window window, u64* totals, const real* __restrict__ edges, int bins, int channels,
                   View view) {
    const Histogram<1> histogram = {window, totals};
    histogram.clear();
    each_pair({mesh, starts, points, places}, share, weights, [&](const Pair& pair, real weight) {
        const Seen seen = see(view, pair);
        if (seen.first == 0 || seen.distance < edges[0] || seen.distance >= edges[bins]) return;
        const int slot = bin_of(edges, bins, seen.distance) * channels + pair.channel * view.layers;
        for (int layer = 0; layer < view.layers; ++layer, weight *= seen.ratio)
            histogram.add(slot + layer, {weight});
    });
    histogram.flush();
}

// One slot's cubic in t.
struct alignas(16) Cubic {
    real a, b, c, d;

    INLINE real value(real t) const { return a + t * (b + t * (c + t * d)); }
    INLINE real slope(real t) const { return b + t * (2 * c + 3 * t * d); }
};

// `rate` is du/dr at r = 0, per quantum.
KERNEL gather_seen_gradient(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
                            const real* __restrict__ places, Share share, const real* __restrict__ weights,
                            Radial radial, View view, const Cubic* __restrict__ table, real rate,
                            const int* order, Brick brick, double unit, const int* not_finite, double* gradient) {
    const i64 particle = particle_of(share, thread_number());
    CompensatedSum pull[3];
    if (particle < mesh.count)
        walk<false>({mesh, starts, points, places}, share, (int)particle, [&](const Pair& pair) {
            const Seen seen = see(view, pair);
            if (pair.squared == 0 || seen.first == 0) return;
            const Spot spot = locate(radial, seen.distance, pair.channel * view.layers);
            const real t = spot.t, v = seen.ratio;
            const real outward = seen.distance > 0 ? rate / (seen.distance * spot.stretch) : 0;
            const Cubic zeroth = table[spot.slot];
            real across = zeroth.slope(t) * outward * seen.first, along = zeroth.value(t) * seen.slope;
            if (view.depth == 0) {
                const Cubic first = table[spot.slot + 1], second = table[spot.slot + 2];
                const real turn = 2 * (first.value(t) + 2 * v * second.value(t)) / pair.squared;
                across += v * ((first.slope(t) + v * second.slope(t)) * outward - turn);
                along = (across + turn) * seen.along;
            }
            const real weight = weights ? weights[pair.partner] : 1;
            for (int axis = 0; axis < 3; ++axis)
                pull[axis].add_product(weight, across * seen.across[axis] + along * view.axis[axis]);
        });
    store_gradient(pull, mesh, share, particle, weights, order, brick, *not_finite ? not_a_number() : unit, gradient);
}
