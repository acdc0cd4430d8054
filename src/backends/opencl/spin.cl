// The OpenCL back end's kernel: each group holds its place for `length`.
__kernel void spin(ulong length, __local uchar *held, __global float *sink) {
    if (get_local_id(0) == 0) {
#ifdef HAS_GLOBAL_TIMER
        ulong start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do {
            asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        } while (now - start < length);
#else
        // OpenCL has no clock, so `length` counts steps of a chain that cannot be shortened.
        float x = 0.25f;
        for (ulong step = 0; step < length; step++) {
            x = 3.7f * x * (1.0f - x);
        }
        if (x < 0.0f) {
            *sink = x + held[0];
        }
#endif
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
