// Between the kernels, which may be instrumented, and the runtime, which never is.
struct Index {
    unsigned x;
};

extern Index threadIdx, blockIdx, blockDim, gridDim;

void barrier(int line);
unsigned long long exchange(unsigned mask, unsigned long long value, unsigned lane, int line);
void note_atomic(const void* address, unsigned long size);
