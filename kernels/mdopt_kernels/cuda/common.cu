// Types and helpers for all kernels. program.py joins the files, compiles them once for each precision,
// and reads from them the parameters of each kernel and the fields of each struct that is passed by value.

typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#if DOUBLE
typedef double real;
typedef double coordinate;
typedef double difference;
#else
// Coordinates are whole quanta modulo 2^32, so differences are exact wherever in the box a pair lies.
typedef float real;
typedef u32 coordinate;
typedef int difference;
#endif

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define WHOLE_WARP 0xffffffffu

// The only shared memory; each launch gives its size.
extern __shared__ u64 shared_memory[];

INLINE i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

INLINE double not_a_number() { return __longlong_as_double(0x7ff8000000000000ll); }

template <class T>
struct Prefix {
    T before, total;
};

// Sums `value` over the block's earlier threads and over all of them, in a fixed order.
// Every thread must call it. Needs one T of shared memory for each warp.
template <class T>
INLINE Prefix<T> block_prefix(T value) {
    T* warp_totals = (T*)shared_memory;
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
    T running = value;
    for (int step = 1; step < 32; step *= 2) {
        const T lower = __shfl_up_sync(WHOLE_WARP, running, step);
        if (lane >= step) running += lower;
    }
    if (lane == 31) warp_totals[warp] = running;
    __syncthreads();
    Prefix<T> prefix = {running - value, 0};
    for (int other = 0; other < warps; ++other) {
        if (other < warp) prefix.before += warp_totals[other];
        prefix.total += warp_totals[other];
    }
    __syncthreads();  // the next call overwrites the totals
    return prefix;
}

// An exclusive scan, in two launches. Block b owns values [b * chunk, (b + 1) * chunk).
KERNEL sum_chunks(const int* values, i64 count, i64 chunk, i64* chunk_totals) {
    const i64 begin = blockIdx.x * chunk, end = min(begin + chunk, count);
    i64 sum = 0;
    for (i64 at = begin + threadIdx.x; at < end; at += blockDim.x) sum += values[at];
    sum = block_prefix(sum).total;
    if (threadIdx.x == 0) chunk_totals[blockIdx.x] = sum;
}

// The chunks' totals come in one of two widths. The `values` are wiped, unless they are also the `sums`.
// `total` may be null.
KERNEL scan_chunks(int* values, i64 count, i64 chunk, const i64* wide_totals, const int* narrow_totals,
                   int* sums, double* total) {
    const i64 begin = blockIdx.x * chunk, end = min(begin + chunk, count);
    i64 offset = 0;
    for (u32 block = threadIdx.x; block < blockIdx.x; block += blockDim.x)
        offset += wide_totals ? wide_totals[block] : narrow_totals[block];
    offset = block_prefix(offset).total;
    for (i64 tile = begin; tile < end; tile += blockDim.x) {
        const i64 at = tile + threadIdx.x;
        const Prefix<i64> prefix = block_prefix<i64>(at < end ? values[at] : 0);
        if (at < end) values[at] = 0, sums[at] = (int)(offset + prefix.before);
        offset += prefix.total;
    }
    if (total && blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) *total = (double)offset;
}
