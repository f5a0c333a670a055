// Limits on where particles may go, and a Langevin step within them. motion.py has the same in array code.

struct Tether {
    double length;  // 0 for none
    double inside;
    double taut;
    int count;
    int dimensions;
};

struct Bath {
    double step;
    double impulse;
    double kept;
    double fresh;
    double blocked;
    double fastest;
};

// One row of an (N, D) array; z is 0 in two dimensions.
struct Row {
    double x, y, z;

    INLINE Row operator+(const Row& other) const { return {x + other.x, y + other.y, z + other.z}; }
    INLINE Row operator-(const Row& other) const { return {x - other.x, y - other.y, z - other.z}; }
    INLINE Row operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
    INLINE double inner(const Row& other) const { return x * other.x + y * other.y + z * other.z; }
    INLINE Row clipped(double limit) const {
        return {fmin(fmax(x, -limit), limit), fmin(fmax(y, -limit), limit), fmin(fmax(z, -limit), limit)};
    }
};

// A particle and its limits. `homes` and `fixed` may be null.
struct Mover {
    const Tether& tether;
    const double* homes;
    const int* fixed;
    i64 particle;

    INLINE Row read(const double* rows) const {
        const double* row = rows + particle * tether.dimensions;
        return {row[0], row[1], tether.dimensions == 3 ? row[2] : 0};
    }

    INLINE void write(double* rows, const Row& value) const {
        double* row = rows + particle * tether.dimensions;
        row[0] = value.x, row[1] = value.y;
        if (tether.dimensions == 3) row[2] = value.z;
    }

    INLINE Row confined(const Row& place) const {
        if (fixed && fixed[particle]) return read(homes);
        if (!tether.length) return place;
        const Row home = read(homes), shift = place - home;
        return home + shift * (tether.inside / fmax(sqrt(shift.inner(shift)), tether.inside));
    }

    INLINE Row usable(const Row& gradient, const Row& place) const {
        if (fixed && fixed[particle]) return {0, 0, 0};
        if (!tether.length) return gradient;
        const Row shift = place - read(homes);
        const double along = gradient.inner(shift);
        const bool blocked = shift.inner(shift) > tether.taut * tether.taut && along < 0;
        return blocked ? gradient - shift * (along / tether.length / tether.length) : gradient;
    }
};

// Gives the usable gradient, or if `gradient` is null the confined positions.
KERNEL apply_limits(Tether tether, const double* homes, const int* fixed, const double* positions,
                    const double* gradient, double* results) {
    const Mover mover = {tether, homes, fixed, thread_number()};
    if (mover.particle >= tether.count) return;
    const Row place = mover.read(positions);
    mover.write(results, gradient ? mover.usable(mover.read(gradient), place) : mover.confined(place));
}

// `velocities` and `temperatures` may be null. Each block gives its sums of heat, kick and squared force.
KERNEL __launch_bounds__(SUMMING_THREADS)
step_langevin(Tether tether, const double* homes, const int* fixed, Bath bath, const double* temperatures,
              u64 key_low, u64 key_high, const double* positions, const double* velocities,
              const double* force, double* moved, double* sped, double* block_sums) {
    double sums[3] = {0, 0, 0};
    for (i64 particle = thread_number(); particle < tether.count; particle += gridDim.x * blockDim.x) {
        const Mover mover = {tether, homes, fixed, particle};
        const double temperature = temperatures ? temperatures[particle] : 1, speed = sqrt(temperature);
        double drawn[4];
        four_normal(key_low, key_high, particle, drawn);
        const Row noise = Row{drawn[0], drawn[1], tether.dimensions == 3 ? drawn[2] : 0} * speed;
        const Row place = mover.read(positions), pull = mover.read(force);
        const Row brake = mover.usable(pull * -bath.impulse, place).clipped(bath.fastest * speed);
        const Row before = velocities ? (mover.read(velocities) - brake).clipped(bath.fastest * speed) : noise;
        const Row ahead = before * bath.kept + noise * bath.fresh;
        const Row free = place + (before + ahead) * (0.5 * bath.step);
        const Row allowed = mover.confined(free), held = allowed - free;
        const Row after = ahead * (held.inner(held) > bath.blocked * bath.blocked ? -1 : 1);
        const Row moving = mover.usable(after, allowed);
        mover.write(moved, allowed);
        mover.write(sped, after);
        sums[0] += moving.inner(moving) / temperature;
        sums[1] += brake.inner(brake) / temperature;
        sums[2] += pull.inner(pull);
    }
#pragma unroll
    for (int k = 0; k < 3; ++k) {
        const double sum = block_prefix(sums[k]).total;
        if (threadIdx.x == 0) block_sums[3 * blockIdx.x + k] = sum;
    }
}
