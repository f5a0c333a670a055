// Runs a grid one block at a time, with a fiber for each thread. A warp runs as far as it can before the
// next one starts, so a missing barrier shows. Also holds the race check.
#include "runtime.h"

#include <ucontext.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <unordered_map>

Index threadIdx, blockIdx, blockDim, gridDim;
unsigned long long (*shared_buffer)[];

namespace {

constexpr int MOST_THREADS = 1024, STACK_BYTES = 65536 + 320;  // an odd size spreads stacks over the cache
enum Stop { DONE, BARRIER, SHUFFLE };

struct Fiber {
    void* resume[5];
    bool started;
    Stop stop;
    int line;
    unsigned long long posted;
} fibers[MOST_THREADS];

alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
void* scheduler[5];
void (*kernel)(void**);
void** kernel_arguments;
unsigned long long exchanged[32];
size_t shared_size;
int epoch;  // barriers passed in this block
std::string failure;

void fail(const std::string& what) {
    if (!failure.empty()) return;
    failure = what + " in block " + std::to_string(blockIdx.x) + ", thread " + std::to_string(threadIdx.x);
}

// These builtins switch stacks without the system call that swapcontext makes.
__attribute__((noinline)) void jump(void** to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) void pause_at(Stop stop, int line) {
    Fiber& fiber = fibers[threadIdx.x];
    fiber.stop = stop;
    fiber.line = line;
    if (!__builtin_setjmp(fiber.resume)) jump(scheduler);
}

void fiber_main() {
    for (;;) {
        kernel(kernel_arguments);
        pause_at(DONE, 0);
    }
}

__attribute__((noinline)) void start(unsigned thread) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[thread];
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, fiber_main, 0);
    fibers[thread].started = true;
    setcontext(&context);
}

__attribute__((noinline)) void run_thread(unsigned thread) {
    threadIdx.x = thread;
    if (__builtin_setjmp(scheduler)) return;
    if (fibers[thread].started) jump(fibers[thread].resume);
    start(thread);
}

bool together(const Fiber* first, unsigned count) {
    for (unsigned n = 1; n < count; ++n)
        if (first[n].stop != first->stop || first[n].line != first->line) {
            fail("threads diverge at the barrier or shuffle in line " +
                 std::to_string(first->line ? first->line : first[n].line));
            return false;
        }
    return true;
}

void run_warp(unsigned first, bool backwards) {
    for (;;) {
        for (unsigned lane = 0; lane < 32; ++lane) run_thread(first + (backwards ? 31 - lane : lane));
        if (!together(fibers + first, 32) || fibers[first].stop != SHUFFLE) return;
        for (unsigned lane = 0; lane < 32; ++lane) exchanged[lane] = fibers[first + lane].posted;
    }
}

// The race check. Two accesses to a word race if they come from different blocks, or from different threads
// with no barrier between them, unless both are reads or both are atomic.
enum Kind { READ, WRITE, ATOMIC };
constexpr int NOBODY = -1, SEVERAL = -2;

struct Accesses {
    int first_block = NOBODY, epoch = NOBODY, thread = NOBODY;
};

struct Word {
    Accesses by_kind[3];
};

std::unordered_map<uintptr_t, Word> global_words, shared_words;

void note(const void* address, size_t size, Kind kind) {
    const uintptr_t at = (uintptr_t)address;
    if (at - (uintptr_t)stacks < sizeof stacks) return;
    const bool shared = at - (uintptr_t)shared_buffer < shared_size;
    const int block = blockIdx.x, thread = threadIdx.x;
    for (uintptr_t index = at / 4; 4 * index < at + size; ++index) {
        Word& word = (shared ? shared_words : global_words)[index];
        for (Kind other : {READ, WRITE, ATOMIC}) {
            const Accesses& past = word.by_kind[other];
            if (past.first_block == NOBODY || (other == kind && kind != WRITE)) continue;
            if (past.first_block != block || (past.epoch == epoch && past.thread != thread))
                fail(shared ? "race in shared memory" : "race in global memory");
        }
        Accesses& own = word.by_kind[kind];
        if (own.first_block == NOBODY) own.first_block = block;
        own.thread = own.epoch == epoch && own.thread != thread ? SEVERAL : thread;
        own.epoch = epoch;
    }
}

void run_block(bool backwards) {
    std::memset(shared_buffer, 0xff, shared_size);
    if (!shared_words.empty()) shared_words = {};
    for (epoch = 0;; ++epoch) {
        for (unsigned first = 0; first < blockDim.x && failure.empty(); first += 32)
            run_warp(backwards ? blockDim.x - 32 - first : first, backwards);
        if (!failure.empty() || !together(fibers, blockDim.x) || fibers[0].stop == DONE) return;
    }
}

}  // namespace

void barrier(int line) { pause_at(BARRIER, line); }

unsigned long long exchange(unsigned mask, unsigned long long value, unsigned lane, int line) {
    if (mask != 0xffffffffu || lane >= 32) fail("only shuffles within one whole warp are emulated");
    fibers[threadIdx.x].posted = value;
    pause_at(SHUFFLE, line);
    return exchanged[lane % 32];
}

void note_atomic(const void* address, unsigned long size) { note(address, size, ATOMIC); }

extern "C" {

// Gives what went wrong, or an empty string.
const char* launch(void (*call)(void**), void** arguments, unsigned blocks, unsigned threads,
                   unsigned shared_bytes, int backwards) {
    kernel = call;
    kernel_arguments = arguments;
    gridDim.x = blocks;
    blockDim.x = threads;
    shared_size = shared_bytes;
    shared_buffer = (decltype(shared_buffer))std::malloc(shared_bytes);  // exact, for the address sanitizer
    failure.clear();
    for (unsigned block = 0; block < blocks && failure.empty(); ++block) {
        blockIdx.x = backwards ? blocks - 1 - block : block;
        run_block(backwards);
    }
    if (!failure.empty())
        for (Fiber& fiber : fibers) fiber.started = false;
    if (!global_words.empty()) global_words = {};
    std::free(shared_buffer);
    return failure.c_str();
}

// Code compiled with -fsanitize=thread calls these. They take the place of the stock runtime, which knows
// nothing of blocks and barriers.
#define HOOKS(size)                                                              \
    void __tsan_read##size(const void* address) { note(address, size, READ); } \
    void __tsan_write##size(const void* address) { note(address, size, WRITE); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(const void* address, size_t size) { note(address, size, READ); }
void __tsan_write_range(const void* address, size_t size) { note(address, size, WRITE); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
}
