// Between particles and a mesh of one species. See mesh.py for the method, and window.py for the polynomials.

struct Spreading {
    double frame[9];  // row d turns the input's axis d into periods of the mesh
    int shape[3];
    int dimensions;
    int width;
    int count;
    int species;  // the others are passed over
    double unit;  // of the weights
};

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
KERNEL spread_onto_mesh(const double* positions, const int* species, const double* weights, Spreading plan,
                        const real* polynomials, real one, u64* totals, u64* not_finite) {
    const i64 particle = thread_number() / plan.width;
    const int k = (int)(thread_number() % plan.width);
    if (particle >= plan.count || (species && species[particle] != plan.species)) return;
    const double* position = positions + particle * plan.dimensions;
    if (k < plan.dimensions && !isfinite(position[k])) atomicMax(not_finite, 1ull);
    const Footprint x(plan, position, 0), y(plan, position, 1), z(plan, position, 2);
    const real share = (real)(weights ? weights[particle] / plan.unit : 1.0) * one * z.window(polynomials, 0, k);
    for (int i = 0; i < x.width; ++i) {
        const real in_plane = share * x.window(polynomials, 0, i);
        for (int j = 0; j < y.width; ++j) {
            u64* total = totals + MESH_WORDS * (((i64)x.point(i) * y.size + y.point(j)) * z.size + z.point(k));
            const i64 value = (i64)rint(in_plane * y.window(polynomials, 0, j));
            if (DOUBLE) add_signed(total, value);
            else atomicAdd(total, (u64)value);
        }
    }
}

KERNEL finish_mesh(const u64* totals, const u64* not_finite, i64 points, real one, real* mesh) {
    const i64 at = thread_number();
    if (at >= points) return;
    const real sum = DOUBLE ? (real)value_of(totals + 2 * at) : (real)(i64)totals[at];
    mesh[at] = *not_finite ? (real)not_a_number() : sum / one;
}

// Complex arrays are taken as pairs of numbers, with a thread for each part.
KERNEL pick_orders(const real* spectrum, const i64* slots, const double* factors, i64 count, double unit,
                   double* densities) {
    const i64 at = thread_number();
    if (at < count) densities[at] = spectrum[2 * slots[at / 2] + at % 2] * factors[at] * unit;
}

// A power of two above the `largest` cotangent. Dividing by it keeps them in the range of float32.
INLINE double unit_above(const double* largest) {
    int exponent = 0;
    frexp(*largest, &exponent);
    return ldexp(1.0, exponent);
}

// The adjoint of pick_orders. Orders may repeat: those of a slot are members[starts[slot]] and on.
KERNEL place_orders(const double* cotangent, const double* largest, const i64* starts, const i64* members,
                    const double* factors, i64 count, real* spectrum) {
    const i64 at = thread_number();
    if (at >= count) return;
    const double unit = unit_above(largest);
    double sum = 0;
    for (i64 member = starts[at / 2]; member < starts[at / 2 + 1]; ++member) {
        const i64 part = 2 * members[member] + at % 2;
        sum += cotangent[part] / unit * factors[part];
    }
    spectrum[at] = (real)sum;
}

// The derivative of unit_above(largest) * sum(mesh * what is spread) with respect to each particle of the species.
KERNEL gather_from_mesh(const double* positions, const int* species, const double* weights, Spreading plan,
                        const real* polynomials, const real* mesh, const double* largest, double* gradient) {
    const i64 particle = thread_number();
    if (particle >= plan.count || (species && species[particle] != plan.species)) return;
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
            const real* line = mesh + ((i64)x.point(i) * y.size + y.point(j)) * z.size;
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
    const double factor = unit_above(largest) * (weights ? weights[particle] : 1.0);
#pragma unroll
    for (int d = 0; d < 3; ++d) {
        const double sum = plan.frame[3 * d] * x.size * by_x + plan.frame[3 * d + 1] * y.size * by_y +
                           plan.frame[3 * d + 2] * z.size * by_z;
        if (d < plan.dimensions) gradient[particle * plan.dimensions + d] = factor * sum;
    }
}
