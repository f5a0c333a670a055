// Between particles and meshes, one for each species of a batch. See mesh.py for the method, and window.py for the polynomials.

struct Spreading {
    double frame[9];  // row d turns the input's axis d into periods of the mesh
    int shape[3];
    int dimensions;
    int width;
    int count;
    int first_species;
    int meshes;
};

// The number of a particle's mesh, or -1 if it is not in this batch.
INLINE int mesh_of(const Spreading& plan, const int* species, i64 particle) {
    if (particle >= plan.count) return -1;
    const int mesh = (species ? species[particle] : 0) - plan.first_species;
    return mesh < 0 || mesh >= plan.meshes ? -1 : mesh;
}

constexpr int WIDEST_WINDOW = DOUBLE ? 16 : 8;

// Where a particle's window lies along one axis.
struct Footprint {
    int first, size, width;
    real t;

    INLINE Footprint(const Spreading& plan, const double* position, int axis) {
        size = plan.shape[axis];
        width = min(plan.width, size);
        double periods = 0;
#pragma unroll
        for (int d = 0; d < 3; ++d)
            if (d < plan.dimensions) periods += position[d] * plan.frame[3 * d + axis];
        double place = (periods - floor(periods)) * size - (0.5 * plan.width - 1);
        if (place < 0) place += size;
        if (!(place >= 0 && place < size)) place = 0;
        first = (int)place;
        t = (real)(2 * (place - first) - 1);
    }

    INLINE int point(int step) const { return first + step < size ? first + step : first + step - size; }

    INLINE real window(const real* polynomials, int derivative, int step) const {
        if (width == 1) return derivative ? 0 : 1;  // y, in two dimensions
        const real* own = polynomials + derivative * (width + 1) * width + step;
        real value = 0;
        for (int power = width; power >= 0; --power) value = value * t + own[power * width];
        return value;
    }
};

// A mesh point is a fixed-point sum in units of 1 / `one`. Double precision needs the bits of two words.
constexpr int MESH_WORDS = DOUBLE ? 2 : 1;

// One thread for each particle and step along z, so that neighbouring threads add to neighbouring words.
// Each mesh has a unit for its weights, and a flag. The positions are also copied, for the gradient.
KERNEL spread_onto_mesh(const double* positions, const int* species, const double* weights, Spreading plan,
                        const real* polynomials, const double* units, real one, u64* totals, u64* not_finite,
                        double* copies) {
    const i64 particle = thread_number() / plan.width;
    const int k = (int)(thread_number() % plan.width), mesh = mesh_of(plan, species, particle);
    if (mesh < 0) return;
    const double* position = positions + particle * plan.dimensions;
    if (k < plan.dimensions) {
        copies[particle * plan.dimensions + k] = position[k];
        if (!isfinite(position[k])) atomicMax(not_finite + mesh, 1ull);
    }
    const Footprint x(plan, position, 0), y(plan, position, 1), z(plan, position, 2);
    const real share = (real)(weights ? weights[particle] / units[mesh] : 1.0) * one * z.window(polynomials, 0, k);
    for (int i = 0; i < x.width; ++i) {
        const real in_plane = share * x.window(polynomials, 0, i);
        for (int j = 0; j < y.width; ++j) {
            const i64 line = ((i64)mesh * x.size + x.point(i)) * y.size + y.point(j);
            u64* total = totals + MESH_WORDS * (line * z.size + z.point(k));
            const i64 value = (i64)rint(in_plane * y.window(polynomials, 0, j));
            if (DOUBLE) add_signed(total, value);
            else atomicAdd(total, (u64)value);
        }
    }
}

// Wipes the totals and the flags. One NaN in a mesh is enough, as it spoils the whole spectrum.
KERNEL finish_meshes(u64* totals, u64* not_finite, int meshes, i64 points, real one, real* fields) {
    const i64 at = thread_number();
    if (at >= points) return;
    for (i64 mesh = 0; mesh < meshes; ++mesh) {
        u64* total = totals + MESH_WORDS * (mesh * points + at);
        real sum = DOUBLE ? (real)take_total(total) : (real)(i64)*total;
        *total = 0;
        if (at == 0 && not_finite[mesh]) sum = (real)not_a_number(), not_finite[mesh] = 0;
        fields[mesh * points + at] = sum / one;
    }
}

// Complex arrays are taken as pairs of numbers. A mesh has `size` slots in its spectrum, and `orders` densities.
KERNEL pick_orders(const real* spectra, int meshes, i64 size, const i64* slots, const double* factors, i64 orders,
                   const double* units, double* densities) {
    const i64 at = thread_number();
    if (at >= 2 * orders) return;
    for (i64 mesh = 0; mesh < meshes; ++mesh)
        densities[2 * mesh * orders + at] =
            spectra[2 * (mesh * size + slots[at / 2]) + at % 2] * factors[at] * (units ? units[mesh] : 1);
}

// Raises `largest` to the highest biased exponent of the values.
KERNEL find_exponent(const double* values, i64 count, int* largest) {
    int most = 0;
    for (i64 at = thread_number(); at < count; at += gridDim.x * blockDim.x)
        most = max(most, (int)(__double_as_longlong(values[at]) >> 52 & 2047));
    for (int bit = 1; bit < 32; bit *= 2) most = max(most, __shfl_xor_sync(WHOLE_WARP, most, bit));
    if (threadIdx.x % 32 == 0) atomicMax(largest, most);
}

// The adjoint of pick_orders, over a power of two that keeps any cotangent in the range of float32, and that is
// left in `unit`. Entries are sorted by slot, and those of a line of `length` slots begin at its `starts`.
KERNEL place_orders(const double* cotangent, int meshes, i64 orders, const int* largest, const i64* starts,
                    const i64* slots, const i64* members, const double* factors, i64 size, int length,
                    real* spectra, double* unit) {
    const i64 slot = thread_number() / 2, part = thread_number() % 2;
    if (slot >= size) return;
    const double scale = ldexp(1.0, min(*largest - 1022, 1023));
    if (thread_number() == 0) *unit = scale;
    const i64 end = starts[slot / length + 1];
    i64 first = starts[slot / length];
    for (i64 beyond = end; first < beyond;) {
        const i64 middle = (first + beyond) / 2;
        if (slots[middle] < slot) first = middle + 1;
        else beyond = middle;
    }
    for (i64 mesh = 0; mesh < meshes; ++mesh) {
        double sum = 0;
        for (i64 entry = first; entry < end && slots[entry] == slot; ++entry)
            sum += cotangent[2 * (mesh * orders + members[entry]) + part] / scale * factors[2 * entry + part];
        spectra[2 * (mesh * size + slot) + part] = (real)sum;
    }
}

// The derivative of unit * sum(fields * what is spread) with respect to each particle of the batch. Wipes `largest`.
KERNEL gather_from_mesh(const double* positions, const int* species, const double* weights, Spreading plan,
                        const real* polynomials, const real* fields, const double* unit, int* largest,
                        double* gradient) {
    const i64 particle = thread_number();
    if (particle == 0) *largest = 0;
    const int mesh = mesh_of(plan, species, particle);
    if (mesh < 0) return;
    const double* position = positions + particle * plan.dimensions;
    const Footprint x(plan, position, 0), y(plan, position, 1), z(plan, position, 2);
    real along_z[WIDEST_WINDOW], slope_z[WIDEST_WINDOW], by_x = 0, by_y = 0, by_z = 0;
#pragma unroll
    for (int k = 0; k < WIDEST_WINDOW; ++k) {
        along_z[k] = k < z.width ? z.window(polynomials, 0, k) : 0;
        slope_z[k] = k < z.width ? z.window(polynomials, 1, k) : 0;
    }
    for (int i = 0; i < x.width; ++i) {
        const real along_x = x.window(polynomials, 0, i), slope_x = x.window(polynomials, 1, i);
        for (int j = 0; j < y.width; ++j) {
            const real* line = fields + (((i64)mesh * x.size + x.point(i)) * y.size + y.point(j)) * z.size;
            real level = 0, tilt = 0;
#pragma unroll
            for (int k = 0; k < WIDEST_WINDOW; ++k) {
                const real value = k < z.width ? line[z.point(k)] : 0;
                level += value * along_z[k];
                tilt += value * slope_z[k];
            }
            const real along_y = y.window(polynomials, 0, j);
            by_x += slope_x * along_y * level;
            by_y += along_x * y.window(polynomials, 1, j) * level;
            by_z += along_x * along_y * tilt;
        }
    }
    const double factor = *unit * (weights ? weights[particle] : 1.0);
#pragma unroll
    for (int d = 0; d < 3; ++d) {
        const double sum = plan.frame[3 * d] * x.size * by_x + plan.frame[3 * d + 1] * y.size * by_y +
                           plan.frame[3 * d + 2] * z.size * by_z;
        if (d < plan.dimensions) gradient[particle * plan.dimensions + d] = factor * sum;
    }
}
