// The terms on fixed lists of atoms of bonded.py, in float64 whatever the precision.

struct Triple {
    double x, y, z;
};

INLINE Triple operator+(const Triple& u, const Triple& v) { return {u.x + v.x, u.y + v.y, u.z + v.z}; }
INLINE Triple operator-(const Triple& u, const Triple& v) { return {u.x - v.x, u.y - v.y, u.z - v.z}; }
INLINE Triple operator*(double a, const Triple& u) { return {a * u.x, a * u.y, a * u.z}; }
INLINE double inner(const Triple& u, const Triple& v) { return u.x * v.x + u.y * v.y + u.z * v.z; }

INLINE Triple cross(const Triple& u, const Triple& v) {
    return {u.y * v.z - u.z * v.y, u.z * v.x - u.x * v.z, u.x * v.y - u.y * v.x};
}

INLINE Triple triple_at(const double* rows, i64 row) { return {rows[3 * row], rows[3 * row + 1], rows[3 * row + 2]}; }

INLINE void store_triple(double* rows, i64 row, const Triple& u) {
    rows[3 * row] = u.x, rows[3 * row + 1] = u.y, rows[3 * row + 2] = u.z;
}

// 1 for a vector of no length.
INLINE double inverse_length(const Triple& u) { return inner(u, u) == 0 ? 1 : 1 / sqrt(inner(u, u)); }

// As in bonded.py.
enum WellColumn { REST, SPREAD, FIRMNESS, LOW, HIGH, WALL, DRIFT, ABSENT, AXIS, WELL_COLUMNS = AXIS + 3 };
constexpr double LEAST_SINE_SQUARED = 1e-14, TINY_SQUARE = 1e-30;
constexpr double HALF_TURNS_PER_RADIAN = 0.318309886183790672;  // for sinpi, which unlike sin needs no stack

// The vectors from each of a link's atoms to the next, of which it has `size` - 1.
struct Chain {
    int size;
    Triple first, middle, last;
};

INLINE Chain chain_of(const double* positions, const int* atoms) {
    Chain chain = {1 + (atoms[1] >= 0) + (atoms[2] >= 0) + (atoms[3] >= 0), {}, {}, {}};
    if (chain.size > 1) chain.first = triple_at(positions, atoms[1]) - triple_at(positions, atoms[0]);
    if (chain.size > 2) chain.middle = triple_at(positions, atoms[2]) - triple_at(positions, atoms[1]);
    if (chain.size > 3) chain.last = triple_at(positions, atoms[3]) - triple_at(positions, atoms[2]);
    return chain;
}

// Each link's z and dE/dq, and each block's energy, all without the drift.
KERNEL measure_links(const double* __restrict__ positions, const int* __restrict__ species,
                     const int* __restrict__ atoms, const int* __restrict__ kinds,
                     const double* __restrict__ wells, i64 count, double* deviations, double* tensions,
                     double* energies) {
    double energy = 0;
    for (i64 link = thread_number(); link < count; link += gridDim.x * blockDim.x) {
        const int* own = atoms + 4 * link;
        const double* well = wells + (i64)WELL_COLUMNS * kinds[link];
        const Chain chain = chain_of(positions, own);
        const Triple u = chain.first, v = chain.middle, axis = triple_at(well + AXIS, 0);
        double value;
        bool acts = true;
        if (chain.size == 1) {
            value = inner(axis, triple_at(positions, own[0]));
        } else if (chain.size == 2) {
            value = sqrt(inner(axis + u, axis + u));
            acts = species[own[0]] != well[ABSENT] && species[own[1]] != well[ABSENT];
        } else if (chain.size == 3) {
            const double cosine = -inner(u, v) * inverse_length(u) * inverse_length(v);
            value = acos(cosine > 1 ? 1.0 : cosine < -1 ? -1.0 : cosine);
        } else {
            const Triple far = cross(v, chain.last);
            value = atan2(sqrt(inner(v, v) + TINY_SQUARE) * inner(u, far), inner(cross(u, v), far));
        }

        const double z = (value - well[REST]) / well[SPREAD], firmness = well[FIRMNESS];
        double tension = 0;
        if (chain.size == 4) {
            energy += firmness * (1 - cospi(z * HALF_TURNS_PER_RADIAN));
            tension = firmness * sinpi(z * HALF_TURNS_PER_RADIAN);
        } else if (acts) {
            const double beyond = z - fmin(fmax(z, well[LOW]), well[HIGH]);
            energy += 0.5 * firmness * z * z + well[WALL] * beyond * beyond;
            tension = firmness * z + 2 * well[WALL] * beyond;
        }
        deviations[link] = z;
        tensions[link] = tension / well[SPREAD];
    }
    energy = block_prefix(energy).total;
    if (threadIdx.x == 0) energies[blockIdx.x] = energy;
}

// The derivative of a link's q by its atom at `place`.
INLINE Triple link_slope(const Chain& chain, const Triple& axis, int place) {
    if (chain.size == 1) return axis;
    if (chain.size == 2) return (2 * place - 1) * inverse_length(axis + chain.first) * (axis + chain.first);
    if (chain.size == 3) {
        const double per_u = inverse_length(chain.first), per_v = inverse_length(chain.middle);
        const Triple u = -per_u * chain.first, v = per_v * chain.middle;
        const double cosine = inner(u, v), per_sine = 1 / sqrt(fmax(1 - cosine * cosine, LEAST_SINE_SQUARED));
        // The centre takes the opposite of what both ends do.
        const double first = ((place == 0) - (place == 1)) * per_u, last = ((place == 2) - (place == 1)) * per_v;
        return per_sine * ((first * cosine - last) * u + (last * cosine - first) * v);
    }
    const double square = inner(chain.middle, chain.middle) + TINY_SQUARE;
    const double first = inner(chain.first, chain.middle) / square, last = inner(chain.last, chain.middle) / square;
    const Triple u = cross(chain.first, chain.middle), v = cross(chain.middle, chain.last);
    const double on_u = place == 0 ? -1 : place == 1 ? 1 + first : place == 2 ? -first : 0;
    const double on_v = place == 0 ? 0 : place == 1 ? last : place == 2 ? -1 - last : 1;
    return sqrt(square) * (on_u / (inner(u, u) + TINY_SQUARE) * u + on_v / (inner(v, v) + TINY_SQUARE) * v);
}

// `means` has each kind's mean z, and is null if no well has a drift. `onto` may be null too.
KERNEL gather_links(const double* __restrict__ positions, const int* __restrict__ atoms,
                    const int* __restrict__ kinds, const double* __restrict__ wells,
                    const double* __restrict__ tensions, const double* __restrict__ means,
                    const i64* __restrict__ starts, const i64* __restrict__ ends, i64 count, double factor,
                    const double* onto, double* gradient) {
    const i64 atom = thread_number();
    if (atom >= count) return;
    Triple total = {0, 0, 0};
    for (i64 entry = starts[atom]; entry < starts[atom + 1]; ++entry) {
        const i64 link = ends[entry] / 4;
        if (!means && tensions[link] == 0) continue;
        const double* well = wells + (i64)WELL_COLUMNS * kinds[link];
        const double tension = tensions[link] + (means ? 2 * well[DRIFT] * means[kinds[link]] / well[SPREAD] : 0);
        const Chain chain = chain_of(positions, atoms + 4 * link);
        total = total + tension * link_slope(chain, triple_at(well + AXIS, 0), (int)(ends[entry] % 4));
    }
    store_triple(gradient, atom, onto ? factor * total + triple_at(onto, atom) : factor * total);
}

// The (rights, groups, left_width, right_width) means. Without `rights`, those of `left` alone.
// Each has `slices` blocks, at most as many as a block has threads. They leave their sums in `parts`, and count
// themselves in `arrivals`. Whichever is last adds the parts up, in a fixed order, and wipes both.
KERNEL mean_by_group(const i64* __restrict__ starts, const i64* __restrict__ members, int groups,
                     const double* __restrict__ left, int left_width, Operands rights, int right_width, int slices,
                     u64* parts, u64* arrivals, const double* onto, double* means) {
    const int mean = blockIdx.x / slices, b = mean % right_width, a = mean / right_width % left_width;
    const i64* bounds = starts + mean / right_width / left_width % groups;
    const double* right = (const double*)rights.addresses[mean / right_width / left_width / groups];
    double sum = 0;
    for (i64 entry = bounds[0] + blockIdx.x % slices * blockDim.x + threadIdx.x; entry < bounds[1];
         entry += slices * blockDim.x)
        sum += left[members[entry] * left_width + a] * (right ? right[members[entry] * right_width + b] : 1);
    sum = block_prefix(sum).total;
    if (slices > 1) {
        int is_last = 0;
        if (threadIdx.x == 0) {
            atomicExch(parts + blockIdx.x, (u64)__double_as_longlong(sum));
            __threadfence();
            is_last = atomicAdd(arrivals + mean, 1ull) + 1 == (u64)slices;
            __threadfence();
        }
        if (!block_prefix(is_last).total) return;
        const u64 part = (int)threadIdx.x < slices ? atomicExch(parts + (i64)mean * slices + threadIdx.x, 0ull) : 0;
        sum = block_prefix(__longlong_as_double((i64)part)).total;
        if (threadIdx.x == 0) atomicExch(arrivals + mean, 0ull);
    }
    if (threadIdx.x == 0) means[mean] = sum / max(bounds[1] - bounds[0], (i64)1) + (onto ? onto[mean] : 0);
}

// A pair inside a molecule, on the grid of `grid_map` in bonded.py.
struct InnerPair {
    i64 channel;
    int cell;
    double t, slope;  // the second is dt/dr
};

INLINE InnerPair inner_pair(const int* species, i64 atom, i64 other, double distance, double scale,
                            double per_log, int cells) {
    const i64 high = species ? max(species[atom], species[other]) : 0;
    const i64 low = species ? min(species[atom], species[other]) : 0;
    const double u = per_log ? per_log * log1p(distance * scale) : distance * scale;
    const int cell = min((int)u, cells - 1);
    return {high * (high + 1) / 2 + low, cell, u - cell, per_log ? per_log * scale / (1 + distance * scale) : scale};
}

// Into totals for `finish_sums`. `one` is the fixed-point value of a pair whose weights are both 1.
KERNEL deposit_inner_pairs(const double* __restrict__ positions, const int* __restrict__ species,
                           const int* __restrict__ bounds, const double* __restrict__ weights, i64 count,
                           double cutoff, double scale, double per_log, int cells, int channels, double one,
                           u64* totals) {
    const i64 atom = thread_number();
    if (atom >= count) return;
    for (i64 other = atom + 1; other < bounds[2 * atom + 1]; ++other) {
        const Triple apart = triple_at(positions, atom) - triple_at(positions, other);
        const double distance = sqrt(inner(apart, apart));
        if (!(distance < cutoff)) continue;
        const InnerPair pair = inner_pair(species, atom, other, distance, scale, per_log, cells);
        double term = one * weights[atom] * weights[other];
        for (int power = 0; power < 4; ++power, term *= pair.t)
            add_signed(totals + 2 * (4 * ((i64)pair.cell * channels + pair.channel) + power), (i64)term);
    }
}

KERNEL gather_inner_pairs(const double* __restrict__ positions, const int* __restrict__ species,
                          const int* __restrict__ bounds, const double* __restrict__ weights, i64 count,
                          double cutoff, double scale, double per_log, int cells,
                          const double* __restrict__ table, double* gradient) {
    const i64 atom = thread_number();
    if (atom >= count) return;
    Triple total = {0, 0, 0};
    for (i64 other = bounds[2 * atom]; other < bounds[2 * atom + 1]; ++other) {
        const Triple apart = triple_at(positions, atom) - triple_at(positions, other);
        const double distance = sqrt(inner(apart, apart));
        if (!(distance > 0 && distance < cutoff)) continue;
        const InnerPair pair = inner_pair(species, atom, other, distance, scale, per_log, cells);
        const double* cubic = table + 4 * (pair.channel * cells + pair.cell);
        const double slope = pair.slope * (cubic[1] + pair.t * (2 * cubic[2] + 3 * pair.t * cubic[3]));
        total = total + slope * weights[other] / distance * apart;
    }
    store_triple(gradient, atom, weights[atom] * total);
}
