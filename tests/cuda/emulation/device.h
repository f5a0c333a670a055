// What CUDA C++ gives a kernel, in plain C++. Included before the shipped source.
#include <cmath>
#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

#include "runtime.h"

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define shared_memory (*shared_buffer)  // makes the source's `extern` array a pointer to the launch's buffer

using std::floor, std::fma, std::fmax, std::fmin, std::frexp, std::isfinite, std::ldexp, std::log, std::log2,
    std::rint, std::sqrt, std::atan2;
#define cospi(x) std::cos(M_PI * (x))
#define sinpi(x) std::sin(M_PI * (x))

template <class T> T min(T left, T right) { return right < left ? right : left; }
template <class T> T max(T left, T right) { return left < right ? right : left; }

template <class To, class From>
To same_bits(From from) {
    To to{};
    std::memcpy(&to, &from, min(sizeof to, sizeof from));
    return to;
}

#define __double_as_longlong same_bits<long long, double>
#define __longlong_as_double same_bits<double, long long>
#define __umul64hi(left, right) (unsigned long long)((unsigned __int128)(left) * (right) >> 64)

template <class T>
T shuffle(unsigned mask, T value, unsigned lane, int line) {
    return same_bits<T>(exchange(mask, same_bits<unsigned long long>(value), lane, line));
}

#define LANE (threadIdx.x % 32)
#define __shfl_up_sync(mask, value, step) \
    shuffle(mask, value, (int)LANE < (step) ? LANE : LANE - (step), __LINE__)
#define __shfl_xor_sync(mask, value, bits) shuffle(mask, value, LANE ^ (bits), __LINE__)
#define __threadfence()
#define __syncthreads() barrier(__LINE__)

// Threads take turns, so an atomic is a plain update that the race check knows about.
#ifdef __SANITIZE_THREAD__
#define UNWATCHED __attribute__((no_sanitize("thread"), noinline))
#else
#define UNWATCHED
#define note_atomic(at, size)
#endif
#define ATOMIC(name, update)                               \
    template <class T>                                     \
    UNWATCHED T name(T* at, std::common_type_t<T> value) { \
        note_atomic(at, sizeof(T));                        \
        const T old = *at;                                 \
        *at = update;                                      \
        return old;                                        \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicExch, value)
ATOMIC(atomicMax, old < value ? value : old)

// For each kernel, `call_NAME` unpacks the arguments and `types_NAME` tells what the compiler takes them to
// be: three numbers for each, which are whether it is a pointer, a NumPy kind, and a size.
template <class... Parameters, std::size_t... N>
void unpack(void (*kernel)(Parameters...), void** arguments, std::index_sequence<N...>) {
    kernel(*(Parameters*)arguments[N]...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
    unpack(kernel, arguments, std::index_sequence_for<Parameters...>());
}

template <class Parameter, class T = std::remove_pointer_t<Parameter>>
int* describe(int* out) {
    out[0] = std::is_pointer_v<Parameter>;
    out[1] = std::is_class_v<T> ? 'V' : std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
    out[2] = sizeof(T);
    return out + 3;
}

template <class... Parameters>
int describe_all(void (*)(Parameters...), int* out) {
    ((out = describe<Parameters>(out)), ...);
    return sizeof...(Parameters);
}

#define EXPORT(name)                                                          \
    extern "C" void call_##name(void** arguments) { call(name, arguments); } \
    extern "C" int types_##name(int* out) { return describe_all(name, out); }
