// The cell list: wrap and bin, scan (common.cu), fill, and sort each bucket. See layout.py for the geometry.

struct Brick {
    double axes[9];  // row d is the direction of the input's axis d
    double edges[9];
    int cells[3];
    int buckets[3];
    int dimensions;
};

// Writes factor * vector, turned from the brick's frame to the input's, as one row of (M, D) `rows`.
INLINE void store_turned_back(const Brick& brick, double factor, const double (&vector)[3], double* rows,
                              i64 row) {
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        double sum = 0;
        for (int k = 0; k < 3; ++k) sum += brick.axes[3 * axis + k] * vector[k];
        if (axis < brick.dimensions) rows[row * brick.dimensions + axis] = factor * sum;
    }
}

// Sixteen bytes in mixed precision: one load for each candidate.
struct alignas(16) Point {
    coordinate x, y, z, species;
};

// The first of the `tallies` tells whether a coordinate is not finite. The others count the particles in each
// `chunk` of buckets, which is the first half of the scan.
KERNEL bin_particles(const double* positions, int count, Brick brick, double* wrapped, int* bucket_of,
                     int* arrival, int* populations, int chunk, int* tallies) {
    const i64 particle = thread_number();
    if (particle >= count) return;
    double place[3] = {0, 0, 0};
#pragma unroll
    for (int row = 0; row < 3; ++row) {
        const double value = row < brick.dimensions ? positions[particle * brick.dimensions + row] : 0;
        for (int axis = 0; axis < 3; ++axis) place[axis] += value * brick.axes[3 * row + axis];
    }
    if (!isfinite(place[0] + place[1] + place[2])) {
        // The host learns of it only after the passes. In one bucket, such particles would make those take for ever.
        atomicMax(tallies, 1);
        const double strides[3] = {0.8191725133961645, 0.6710436067037893, 0.5497004779019703};  // an even cover
#pragma unroll
        for (int axis = 0; axis < 3; ++axis)
            place[axis] = axis < 3 - brick.dimensions ? 0 : particle * strides[axis] * brick.edges[4 * axis];
    }
    int bucket = 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        const double side = brick.edges[4 * axis], image = floor(place[axis] / side);
        for (int later = axis; later < 3; ++later) place[later] -= image * brick.edges[3 * axis + later];
        // Rounding can leave a point just outside, or anywhere if it was absurdly far away.
        const double inside = fmin(fmax(place[axis], 0.0), side);
        const int cell = min((int)(inside / side * brick.cells[axis]), brick.cells[axis] - 1);
        wrapped[3 * particle + axis] = inside;
        bucket = bucket * brick.buckets[axis] + cell % brick.buckets[axis];
    }
    bucket_of[particle] = bucket;
    arrival[particle] = atomicAdd(populations + bucket, 1);
    atomicAdd(tallies + 1 + bucket / chunk, 1);
}

// Also wipes the `tallies`, and keeps the first for later kernels and for the host.
KERNEL fill_buckets(int count, const int* bucket_of, const int* arrival, const int* starts, int* members,
                    int* tallies, int chunks, int* not_finite, double* report) {
    const i64 particle = thread_number();
    if (particle == 0) *report = *not_finite = *tallies;
    if (particle <= chunks) tallies[particle] = 0;
    if (particle < count) members[starts[bucket_of[particle]] + arrival[particle]] = (int)particle;
}

INLINE coordinate to_coordinate(double quanta) {
    return DOUBLE ? (coordinate)quanta : (coordinate)(i64)rint(quanta);
}

// Order of arrival changes from run to run, so rank each bucket's members by their input index. That is
// quadratic in a bucket's population, but so is the walk, which does far more for each pair of members.
KERNEL sort_buckets(int count, const int* members, const int* bucket_of, const int* starts,
                    const double* wrapped, double quantum, int* order, real* places, const int* species,
                    const double* weights, double weight_unit, Point* points, real* sorted_weights) {
    if (thread_number() >= count) return;
    const int particle = members[thread_number()], bucket = bucket_of[particle], end = starts[bucket + 1];
    int rank = starts[bucket];
    for (int other = rank; other < end; ++other) rank += members[other] < particle;
    double place[3];
    for (int axis = 0; axis < 3; ++axis) {
        place[axis] = wrapped[3ll * particle + axis] / quantum;
        places[3ll * rank + axis] = (real)place[axis];
    }
    order[rank] = particle;
    points[rank] = {to_coordinate(place[0]), to_coordinate(place[1]), to_coordinate(place[2]),
                    (coordinate)(species ? species[particle] : 0)};
    if (weights) sorted_weights[rank] = (real)(weights[particle] / weight_unit);
}

// The same points with other species and weights.
KERNEL relabel_points(int count, const int* order, const Point* old_points, const int* species,
                      const double* weights, double weight_unit, Point* points, real* sorted_weights) {
    const i64 rank = thread_number();
    if (rank >= count) return;
    const Point old = old_points[rank];
    points[rank] = {old.x, old.y, old.z, (coordinate)(species ? species[order[rank]] : 0)};
    if (weights) sorted_weights[rank] = (real)(weights[order[rank]] / weight_unit);
}
