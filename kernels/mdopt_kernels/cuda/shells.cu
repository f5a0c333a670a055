// The rules of shells.py, with one thread a centre. An arm is a pair seen from its centre.
// Lengths are in units of the search's cutoff, and the largest slope is about one.

constexpr int RULE_REACH = 1, RULE_SETTINGS = 2, RULE_SLOPES = 7, RULE_ROLES = 11;
constexpr int WALL_RULE = 0, RANKING_RULE = 1, CENTRE_ROLE = 1, ONE_ROLE = 2, OTHER_ROLE = 4;

// A sum in two words, which count 2^-20 and 2^-62. Neither carries into the other.
INLINE void add_split(u64* total, double value) {
    const double scaled = fmin(fmax(value, -1e12), 1e12) * 0x1p20, high = rint(scaled);
    const i64 low = (i64)((scaled - high) * 0x1p42);
    if (high != 0) atomicAdd(total, (u64)(i64)high);
    if (low) atomicAdd(total + 1, (u64)low);
}

struct Arm {
    int number, partner, species;
    real x, y, z;  // the unit vector, which is zero for coincident particles
    real length;
};

// A centre keeps its first `capacity` arms in `room`. One with more walks the cells again whenever it needs them.
struct Arms {
    const CellList& list;
    const real* squares;  // by the partner's species: how far any rule looks
    Point* room;          // (capacity, particles), with the partner in place of the species
    int capacity, centre, count;
    real unit;

    template <class Visit>
    INLINE void search(Visit visit) const {
        int number = 0;
        walk<false>(list, {0, 0, 1}, centre, [&](const Pair& pair) {
            if (pair.squared * unit * unit < squares[(int)list.points[pair.partner].species])
                visit(number++,
                      Point{(coordinate)pair.x, (coordinate)pair.y, (coordinate)pair.z, (coordinate)pair.partner});
        });
    }

    INLINE void keep() {
        search([&](int number, const Point& found) {
            if (number < capacity) room[(i64)number * list.mesh.count + centre] = found;
            count = number + 1;
        });
    }

    // Calls visit(Arm) for those within the rule's reach whose partner has one of the `roles`.
    template <class Visit>
    INLINE void each(const real* rule, int roles, Visit visit) const {
        const auto consider = [&](int number, const Point& found) {
            const int partner = (int)found.species, species = (int)list.points[partner].species;
            if (!((int)rule[RULE_ROLES + species] & roles)) return;
            const real x = (difference)found.x * unit, y = (difference)found.y * unit, z = (difference)found.z * unit;
            const real length = sqrt(fma(x, x, fma(y, y, z * z))), scale = length > 0 ? 1 / length : 0;
            if (length < rule[RULE_REACH])
                visit(Arm{number, partner, species, x * scale, y * scale, z * scale, length});
        };
        if (count > capacity) return search(consider);
        for (int number = 0; number < count; ++number) consider(number, room[(i64)number * list.mesh.count + centre]);
    }
};

// What one centre adds to a rule's sums and to the gradient. Without `totals` no gradient is wanted.
struct Effects {
    u64* totals;
    real sums[4], own[3];

    INLINE void pull(const Arm& arm, real x, real y, real z) {
        if (!totals) return;
        const real parts[3] = {x, y, z};
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            add_split(totals + 6ll * arm.partner + 2 * axis, parts[axis]);
            own[axis] -= parts[axis];
        }
    }

    INLINE void stretch(const Arm& arm, real tension) { pull(arm, tension * arm.x, tension * arm.y, tension * arm.z); }
};

// The roles of those that make a pair with one of this `role`.
INLINE int matching(int role) { return (role & ONE_ROLE ? OTHER_ROLE : 0) | (role & OTHER_ROLE ? ONE_ROLE : 0); }

INLINE void rank_arms(const Arms& arms, const real* rule, Effects& effects) {
    const real* settings = rule + RULE_SETTINGS;
    const real inner = settings[1], outer = settings[2], knee = settings[3], push = settings[4];
    const real span = rule[RULE_REACH] - inner;
    int missing = (int)settings[0];
    arms.each(rule, ONE_ROLE, [&](const Arm& arm) {
        int rank = 0;
        arms.each(rule, ONE_ROLE, [&](const Arm& other) {
            rank += other.number != arm.number &&
                    (other.length < arm.length || (other.length == arm.length && other.number < arm.number));
        });
        const bool wanted = rank < (int)settings[0];
        const real depth = (wanted ? arm.length - inner : outer - arm.length) / span;
        missing -= wanted;
        if (depth <= 0) return;
        const real bent = fmin(depth, knee), beyond = depth - bent, levelling = wanted ? 1 / (1 - knee) : 0;
        effects.sums[0] += (wanted ? 1 : push) * (bent * bent / knee + beyond * (2 - levelling * beyond));
        effects.stretch(arm, rule[RULE_SLOPES] * (wanted ? 2 : -2 * push) * (bent / knee - levelling * beyond) / span);
    });
    effects.sums[0] += missing;
}

// Each angle is met from both of its arms, and counts half each time.
INLINE void bend_arms(const Arms& arms, const real* rule, Effects& effects) {
    const real *settings = rule + RULE_SETTINGS, *slopes = rule + RULE_SLOPES;
    const real fade = settings[0], ideal = settings[1], spread = settings[2], cap = settings[3];
    arms.each(rule, ONE_ROLE | OTHER_ROLE, [&](const Arm& arm) {
        const real s = fmin((rule[RULE_REACH] - arm.length) / fade, (real)1), own = s * s * (3 - 2 * s);
        real x = 0, y = 0, z = 0;
        arms.each(rule, matching((int)rule[RULE_ROLES + arm.species]), [&](const Arm& other) {
            if (other.number == arm.number) return;
            const real t = fmin((rule[RULE_REACH] - other.length) / fade, (real)1), presence = t * t * (3 - 2 * t);
            const real cosine = arm.x * other.x + arm.y * other.y + arm.z * other.z, weight = own * presence;
            const real px = arm.x * cosine - other.x, py = arm.y * cosine - other.y, pz = arm.z * cosine - other.z;
            const real sine = other.length > 0 ? sqrt(px * px + py * py + pz * pz) : 1;
            const real angle = atan2(sine, cosine), miss = (angle - ideal) / spread;
            const real root = sqrt(1 + miss * miss / (cap * cap)), pinch = fmax(settings[4] - angle, (real)0);
            const real values[4] = {1, miss, 2 * miss * miss / (root + 1), pinch * pinch};
            real value = 0;
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                effects.sums[k] += weight * values[k] / 2;
                value += slopes[k] * values[k];
            }
            if (arm.length == 0) return;
            const real torque = (slopes[1] + slopes[2] * 2 * miss / root) / spread - slopes[3] * 2 * pinch;
            const real turn = torque * weight / (fmax(sine, (real)1e-7) * arm.length);
            const real fading = value * presence * 6 * s * (1 - s) / fade;
            x += turn * px - fading * arm.x;
            y += turn * py - fading * arm.y;
            z += turn * pz - fading * arm.z;
        });
        effects.pull(arm, x, y, z);
    });
}

// `table` has the rules' rows, and after them the (species, species) squared reaches.
// It adds to the (rules, 4, 2) `sums`, or else to the (particles, 3, 2) `totals` of the gradient.
KERNEL apply_rules(Mesh mesh, const int* __restrict__ starts, const Point* __restrict__ points,
                   const real* __restrict__ places, const int* order, Brick brick, double quantum, double cutoff,
                   const double* positions, const i64* molecules, double image, const real* __restrict__ table,
                   int rules, int species_count, Point* room, int capacity, u64* sums, u64* totals) {
    const bool is_there = thread_number() < mesh.count;
    const int centre = is_there ? (int)thread_number() : 0, species = (int)points[centre].species;
    const int width = RULE_ROLES + species_count;
    const CellList list = {mesh, starts, points, places};
    Arms arms = {list, table + rules * width + species * species_count, room, capacity, centre, 0,
                 (real)(quantum / cutoff)};
    if (is_there) arms.keep();

    const auto is_inside = [&](const Arm& arm) {
        const i64 first = order[centre], second = order[arm.partner];
        if (!molecules || molecules[first] != molecules[second]) return false;
        double shift = 0;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            if (axis >= brick.dimensions) break;
            const double* turn = brick.axes + 3 * axis;
            const double miss = positions[second * brick.dimensions + axis] - positions[first * brick.dimensions + axis] -
                                cutoff * arm.length * (turn[0] * arm.x + turn[1] * arm.y + turn[2] * arm.z);
            shift += miss * miss;
        }
        return shift < image * image;
    };

    Effects effects = {totals, {}, {}};
    for (int number = 0; number < rules; ++number) {
        const real* rule = table + number * width;
        const int kind = (int)rule[0], role = (int)rule[RULE_ROLES + species];
        if (is_there && role & CENTRE_ROLE) {
            if (kind == WALL_RULE)  // both ends of a pair see it, and each counts half
                arms.each(rule, matching(role), [&](const Arm& arm) {
                    if (is_inside(arm)) return;
                    const real depth = 1 - arm.length / rule[RULE_REACH];
                    effects.sums[0] += depth * depth / 2;
                    effects.stretch(arm, -rule[RULE_SLOPES] * depth / rule[RULE_REACH]);
                });
            else if (kind == RANKING_RULE) rank_arms(arms, rule, effects);
            else bend_arms(arms, rule, effects);
        }
        if (!sums) continue;
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            double sum = effects.sums[k];
            for (int bit = 1; bit < 32; bit *= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, bit);
            if (threadIdx.x % 32 == 0) add_split(sums + 8 * number + 2 * k, sum);
            effects.sums[k] = 0;
        }
    }
    if (!is_there || !totals) return;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) add_split(totals + 6ll * centre + 2 * axis, effects.own[axis]);
}

KERNEL finish_pulls(u64* totals, int count, const int* order, Brick brick, double unit, const int* not_finite,
                    double* gradient) {
    const i64 particle = thread_number();
    if (particle >= count) return;
    double pull[3];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        u64* total = totals + 6 * particle + 2 * axis;
        pull[axis] = (double)(i64)total[0] * 0x1p-20 + (double)(i64)total[1] * 0x1p-62;
        total[0] = total[1] = 0;
    }
    store_turned_back(brick, *not_finite ? not_a_number() : unit, pull, gradient, order[particle]);
}
