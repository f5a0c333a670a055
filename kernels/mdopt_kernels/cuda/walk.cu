// Visiting one particle's partners. Cells with the same x and y form a column that is contiguous in memory,
// so the stretch of a column inside the cutoff sphere is one run of particles, or a few if it wraps.
// The particles of a warp are neighbours and read much the same runs, which therefore come from the L1
// cache; that leaves all of the shared memory to the histogram.

// Lengths are in quanta. The brick's edges are a = (ax, ay, az), b = (0, by, bz) and c = (0, 0, cz).
struct Mesh {
    coordinate edges[6];  // ax, ay, az, by, bz, cz
    real skew[3];         // ay, az, bz, not reduced modulo 2^32
    real width[3];
    real per_width[3];
    real reach_x;  // the cutoff and a margin for rounding; 0 in two dimensions
    real reach_squared;
    real cutoff_squared;
    int cells[3];
    int buckets[3];
    int count;
};

// Each particle has a team of 2^team_bits consecutive threads, which take turns along each run.
// Groups of 32 particles are dealt in turn to the parts.
struct Share {
    int team_bits;
    int part;
    int parts;
};

INLINE i64 particle_of(const Share& share, i64 thread) {
    const i64 team = thread >> share.team_bits;
    return ((team >> 5) * share.parts + share.part) * 32 + (team & 31);
}

INLINE int team_rank(const Share& share) { return threadIdx.x & ((1 << share.team_bits) - 1); }

struct CellList {
    const Mesh& mesh;
    const int* starts;
    const Point* points;
    const real* places;
};

struct Pair {
    int partner;  // its index in the sorted order
    int channel;
    difference x, y, z;  // from the particle to the partner
    real squared;
};

struct Quotient {
    int whole, rest;
};

INLINE Quotient floor_divide(int value, int divisor) {
    if ((u32)value < (u32)divisor) return {0, value};  // the usual case, and division is slow
    const int whole = value / divisor, rest = value - whole * divisor;
    return rest < 0 ? Quotient{whole - 1, rest + divisor} : Quotient{whole, rest};
}

INLINE int cell_at(const Mesh& mesh, int axis, real place) {
    return (int)floor(place * mesh.per_width[axis]);
}

// What is left of a squared radius on reaching the given slab of cells from `place`.
INLINE real left_at(const Mesh& mesh, int axis, int cell, real place, real squared) {
    const real low = cell * mesh.width[axis] - place;
    const real gap = fmax(fmax(low, -low - mesh.width[axis]), (real)0);
    return fmax(squared - gap * gap, (real)0);
}

// Calls visit(Pair) for this thread's turns among the partners of `particle`, in a fixed order.
// With ONCE, each pair is seen from one end only: the lower index, or for a particle and its own image,
// the end from which the image's first non-zero number is positive.
template <bool ONCE, class Visit>
INLINE void walk(const CellList& list, const Share& share, int particle, Visit visit) {
    const Mesh& mesh = list.mesh;
    const Point own = list.points[particle];
    const real* place = list.places + 3ll * particle;
    const real x = place[0];
    const int last_x = cell_at(mesh, 0, x + mesh.reach_x);
    for (int ix = cell_at(mesh, 0, x - mesh.reach_x); ix <= last_x; ++ix) {
        const Quotient a = floor_divide(ix, mesh.cells[0]);
        const int plane = floor_divide(a.rest, mesh.buckets[0]).rest * mesh.buckets[1];
        if (ONCE && list.starts[(plane + mesh.buckets[1]) * mesh.buckets[2]] <= particle) continue;
        const real left = left_at(mesh, 0, ix, x, mesh.reach_squared);
        const real y = place[1] - a.whole * mesh.skew[0];
        const int last_y = cell_at(mesh, 1, y + sqrt(left));
        for (int iy = cell_at(mesh, 1, y - sqrt(left)); iy <= last_y; ++iy) {
            const Quotient b = floor_divide(iy, mesh.cells[1]);
            const int column = (plane + floor_divide(b.rest, mesh.buckets[1]).rest) * mesh.buckets[2];
            const real reach_z = sqrt(left_at(mesh, 1, iy, y, left));
            const real z = place[2] - a.whole * mesh.skew[1] - b.whole * mesh.skew[2];
            const int end_z = cell_at(mesh, 2, z + reach_z) + 1;
            for (int iz = cell_at(mesh, 2, z - reach_z); iz < end_z;) {
                const Quotient c = floor_divide(iz, mesh.cells[2]);
                const int level = floor_divide(c.rest, mesh.buckets[2]).rest;
                const int length = min(end_z - iz, min(mesh.cells[2] - c.rest, mesh.buckets[2] - level));
                iz += length;

                const coordinate shift_x = a.whole * mesh.edges[0];
                const coordinate shift_y = a.whole * mesh.edges[1] + b.whole * mesh.edges[3];
                const coordinate shift_z =
                    a.whole * mesh.edges[2] + b.whole * mesh.edges[4] + c.whole * mesh.edges[5];
                const int image = a.whole ? a.whole : b.whole ? b.whole : c.whole;
                const int end = list.starts[column + level + length];
                int begin = list.starts[column + level];
                if (ONCE) begin = max(begin, particle + (image <= 0));
                for (int partner = begin + team_rank(share); partner < end; partner += 1 << share.team_bits) {
                    // Both ends of a pair, in every kernel, must round alike: hence this order, and fma.
                    const Point other = list.points[partner];
                    const difference dx = (difference)(other.x - own.x + shift_x);
                    const difference dy = (difference)(other.y - own.y + shift_y);
                    const difference dz = (difference)(other.z - own.z + shift_z);
                    const real rx = (real)dx, ry = (real)dy, rz = (real)dz;
                    const real squared = fma(rx, rx, fma(ry, ry, rz * rz));
                    const u32 high = (u32)max(own.species, other.species);
                    const int channel = high * (high + 1) / 2 + (u32)min(own.species, other.species);
                    if (squared < mesh.cutoff_squared && (ONCE || image || partner != particle))
                        visit(Pair{partner, channel, dx, dy, dz, squared});
                }
            }
        }
    }
}

// Calls visit(Pair, weight) once for each pair of the part, from a grid of any size. Consecutive warps'
// worth of work go to different blocks, so that a clump is spread over the whole card.
template <class Visit>
INLINE void each_pair(const CellList& list, const Share& share, const real* weights, Visit visit) {
    i64 thread = (threadIdx.x / 32 * gridDim.x + blockIdx.x) * 32 + threadIdx.x % 32;
    for (; particle_of(share, thread) < list.mesh.count; thread += gridDim.x * blockDim.x) {
        const int particle = (int)particle_of(share, thread);
        const real own = weights ? weights[particle] : 1;
        walk<true>(list, share, particle,
                   [&](const Pair& pair) { visit(pair, weights ? own * weights[pair.partner] : 1); });
    }
}
